"""pip's requirements and constraints files."""

import os
import re
from collections.abc import Iterable

from torchlint.workspace.declared_torch.folder import Folder
from torchlint.workspace.declared_torch.ranges import TorchRange, covering, of_requirements
from torchlint.workspace.declared_torch.roles import Requirements, Role, unless_for_development

_LIST = re.compile(r"(?:.*require?ment.*|reqs\b.*|.*constraints.*)\.(?:txt|in|pip)", re.IGNORECASE)
_MAIN_LIST = re.compile(r"requirements(?:/(?:base|common|core|default|main|prod|requirements|runtime))?\.\w+", re.I)
_INCLUDE = re.compile(r"""(-r|--requirement|-c|--constraint)[\s=]*(?:file:)?(?:"([^"]+)"|'([^']+)'|(\S+))""")
_COMMENT_OR_OPTION = re.compile(r"(?:^|\s)(?:#|--|-f\s|-i\s).*")


def in_lists(folder: Folder) -> Requirements:
    for name in filter(_LIST.fullmatch, folder.nested_names):
        role = Role.LOCK if "constraints" in name else Role.ENVIRONMENT if _MAIN_LIST.fullmatch(name) else Role.VARIANT
        yield unless_for_development(role, name), of_files(folder, [name])


def of_files(folder: Folder, names: object) -> list[TorchRange]:
    """`names` is a path or a list of paths."""
    paths = names if isinstance(names, list) else [names]
    return _follow(folder, [(folder.path_of(path), None, False) for path in paths if isinstance(path, str)])


def of_lines(folder: Folder, lines: Iterable[str], source: str) -> list[TorchRange]:
    """For a list that is part of another file."""
    return _follow(folder, [(source, lines, False)])


def _follow(folder: Folder, pending: list[tuple[str, Iterable[str] | None, bool]]) -> list[TorchRange]:
    """Each pending list is a path, its lines unless they are yet to be read, and whether it holds constraints."""
    required: list[TorchRange] = []
    constraints: list[TorchRange] = []
    seen: set[tuple[str, bool]] = set()
    while pending:
        path, lines, is_constraint = pending.pop()
        if "\0" in path or (key := (os.path.realpath(path), is_constraint)) in seen:
            continue
        seen.add(key)
        for line in map(str.strip, folder.text(path).replace("\\\n", " ").split("\n") if lines is None else lines):
            if include := _INCLUDE.match(line):
                included = os.path.join(os.path.dirname(path), include[2] or include[3] or include[4])
                pending.append((os.path.normpath(included), None, is_constraint or include[1].lstrip("-")[0] == "c"))
            elif "torch" in line.lower():
                found = of_requirements([_COMMENT_OR_OPTION.sub("", line)], path)
                (constraints if is_constraint else required).extend(found)
    # A constraint also holds for a torch that only another package requires.
    return [requirement.narrowed(covering(constraints)) for requirement in required] or constraints
