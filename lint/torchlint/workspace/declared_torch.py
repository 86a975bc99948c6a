"""Reads the oldest torch that a project declares. The files belong to other tools, so what is unreadable is skipped."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchlint.config.options import TorchVersion
from torchlint.source.encodings import decode_settings

_NAMES_TORCH = re.compile(r"(?<![\w.-])torch(?![\w.-])", re.IGNORECASE)
_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(\S+)")
_COMMENT_OR_OPTION = re.compile(r"(?:^|\s)(?:#|--).*")
_LOWER_BOUNDS = (">=", ">", "==", "===", "~=")
_POETRY_BOUND = re.compile(r"(?:^|[,\s])(?:\^|~=?|>=?|==?)?\s*(\d+)(?:\.(\d+))?")
_POETRY_OTHER = re.compile(r"(?:<=?|!=)\s*[\w.*]+")

Bounds = list[TorchVersion | None]
"""One entry for each requirement on torch. None is a requirement with no lower bound."""


class DeclaredTorch:
    """The nearest folder that requires torch decides. The search ends at the top of a git repository."""

    def __init__(self) -> None:
        self._by_folder: dict[str, TorchVersion | None] = {}

    def for_folder(self, folder: str) -> TorchVersion | None:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._search(folder)
        return self._by_folder[folder]

    def _search(self, folder: str) -> TorchVersion | None:
        try:
            names = os.listdir(folder)
        except OSError:
            names = []
        is_required = False
        for bounds in _declarations(folder, names):
            if known := [bound for bound in bounds if bound]:
                return min(known)
            is_required |= bool(bounds)
        parent = os.path.dirname(folder)
        return None if is_required or parent == folder or ".git" in names else self.for_folder(parent)


def _declarations(folder: str, names: list[str]) -> Iterator[Bounds]:
    """From the most to the least binding."""
    if "pyproject.toml" in names:
        yield from _in_pyproject(_text(Path(folder, "pyproject.toml")))
    if "setup.cfg" in names:
        yield from _in_setup_cfg(_text(Path(folder, "setup.cfg")))
    lists = [name for name in names if name.startswith("requirements") and name.endswith(".txt")]
    for group in ([name for name in lists if name == "requirements.txt"], lists):
        seen: set[str] = set()
        yield _bounds([line for name in group for line in _requirements(Path(folder, name), seen)])


def _in_pyproject(text: str) -> Iterator[Bounds]:
    if not _NAMES_TORCH.search(text):
        return
    import tomli

    try:
        document = tomli.loads(text)
    except (ValueError, RecursionError):
        return
    yield _bounds(_at(document, "project", "dependencies"))
    yield _poetry_bounds(_at(document, "tool", "poetry", "dependencies", "torch"))
    for groups in (_at(document, "project", "optional-dependencies"), _at(document, "dependency-groups")):
        if isinstance(groups, dict):
            yield [bound for group in groups.values() for bound in _bounds(group)]


def _in_setup_cfg(text: str) -> Iterator[Bounds]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return
    extras = parser["options.extras_require"].values() if parser.has_section("options.extras_require") else ()
    for value in (parser.get("options", "install_requires", fallback=""), "\n".join(extras)):
        yield _bounds(value.splitlines() if "\n" in value else value.split(";"))


def _requirements(path: Path, seen: set[str]) -> Iterator[str]:
    if (real := os.path.realpath(path)) in seen:
        return
    seen.add(real)
    for line in re.sub(r"\\\r?\n", " ", _text(path)).splitlines():
        if (include := _INCLUDE.match(line.strip())) and "\0" not in line:
            yield from _requirements(path.parent / include.group(1), seen)
        else:
            yield line


def _bounds(requirements: object) -> Bounds:
    lines = [each for each in requirements if isinstance(each, str)] if isinstance(requirements, list) else []
    found: Bounds = []
    for line in filter(_NAMES_TORCH.match, map(str.strip, lines)):
        from packaging.requirements import Requirement
        from packaging.version import Version

        try:
            specifiers = Requirement(_COMMENT_OR_OPTION.sub("", line)).specifier
            versions = [Version(one.version.removesuffix(".*")) for one in specifiers if one.operator in _LOWER_BOUNDS]
        except ValueError:
            continue
        found.append(max(((version.major, version.minor) for version in versions), default=None))
    return found


def _poetry_bounds(constraint: object) -> Bounds:
    if isinstance(constraint, list):
        return [bound for each in constraint for bound in _poetry_bounds(each)]
    if isinstance(constraint, dict):
        return _poetry_bounds(constraint.get("version", "*"))
    if not isinstance(constraint, str):
        return []
    bounds = (_POETRY_BOUND.search(_POETRY_OTHER.sub("", each)) for each in constraint.split("||"))
    return [(int(bound.group(1)), int(bound.group(2) or 0)) if bound else None for bound in bounds]


def _at(table: Any, *keys: str) -> object:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _text(path: Path) -> str:
    try:
        return decode_settings(path.read_bytes()) if path.is_file() else ""
    except OSError:
        return ""
