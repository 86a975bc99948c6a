"""What git ignores."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class GitIgnores:
    """The ignore files that apply in one folder, innermost first, each with the folder that it speaks for."""

    def __init__(self, specs: Sequence[tuple[str, "GitIgnoreSpec"]] = ()) -> None:
        self._specs = specs

    @classmethod
    def above(cls, folder: str) -> "GitIgnores":
        """Those that `folder` inherits from the rest of its repository."""
        ignores = cls()
        if (top := repository_root(folder)) is not None:
            for parent in map(str, reversed(Path(folder).parents)):
                if len(parent) >= len(top):
                    ignores = ignores.inside(parent, (".git", ".gitignore") if parent == top else (".gitignore",))
        return ignores

    def inside(self, folder: str, names: Sequence[str]) -> "GitIgnores":
        """Those that apply in `folder`, which holds `names`."""
        # The folder is searched although a file ignores it: it was named, or a nearer file takes it back.
        specs = [] if ".git" in names else [one for one in self._specs if not _verdict(*one, folder + os.sep)]
        for marker, name in ((".git", ".git/info/exclude"), (".gitignore", ".gitignore")):
            if marker in names and (spec := _read(Path(folder, name))):
                specs.insert(0, (folder.rstrip(os.sep) + os.sep, spec))
        return GitIgnores(specs)

    def ignore(self, path: str, *, is_folder: bool) -> bool:
        for base, spec in self._specs:
            if (verdict := _verdict(base, spec, path + os.sep * is_folder)) is not None:
                return verdict
        return False


def repository_root(folder: str) -> str | None:
    return next((str(one) for one in (Path(folder), *Path(folder).parents) if os.path.exists(one / ".git")), None)


def _verdict(base: str, spec: "GitIgnoreSpec", path: str) -> bool | None:
    return spec.check_file(path[len(base) :]).include


def _read(path: Path) -> "GitIgnoreSpec | None":
    try:
        text = path.read_text("utf-8-sig", "surrogateescape") if path.is_file() else ""
    except OSError:
        return None
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    if not lines:
        return None
    from pathspec import GitIgnoreSpec

    def spec_of(patterns: list[str]) -> GitIgnoreSpec | None:
        try:
            return GitIgnoreSpec.from_lines(patterns)
        except (ValueError, re.error):
            return None

    return spec_of(lines) or spec_of([line for line in lines if spec_of([line])])  # git skips a malformed line.
