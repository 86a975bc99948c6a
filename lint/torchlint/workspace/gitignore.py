"""What git ignores."""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_POSIX_CLASS = re.compile(r"\[:(\w*):\]")
_ESCAPE_OR_SET = re.compile(r"\\.|\[[!^]?\]?(?:\[:\w*:\]|[^]])*\]")
# No range starts with `!` or `^`, which would negate the set, and none holds a slash.
_POSIX_RANGES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": " \t",
    "cntrl": "\x01-\x1f\x7f",
    "digit": "0-9",
    "graph": "0-~!-.",
    "lower": "a-z",
    "print": "0-~ -.",
    "punct": ":-@!-.[-`{-~",
    "space": " \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


class _Line(NamedTuple):
    regex: re.Pattern[str]
    ignores: bool
    is_name: bool


class _IgnoreFile:
    """pathspec translates the patterns. Its own matching suits whole paths, and differs from git's during a walk."""

    def __init__(self, folder: str, text: str) -> None:
        self._prefix = folder.rstrip(os.sep) + os.sep
        lines = list(_translated(text))[::-1]
        self._for_folders = [line for line, _ in lines]
        self._for_files = [line for line, is_for_folders in lines if not is_for_folders]

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """The last line that matches `path` itself decides."""
        path = path[len(self._prefix) :].replace(os.sep, "/")
        name = path.rpartition("/")[2]
        for regex, ignores, is_name in self._for_folders if is_folder else self._for_files:
            # pathspec's only group marks a match of a folder above the path.
            if (match := regex.search(name if is_name else path)) and not match.lastgroup:
                return ignores
        return None


class GitIgnores:
    """The ignore files that apply in one folder, innermost first."""

    def __init__(self, files: Sequence[_IgnoreFile] = ()) -> None:
        self._files = files

    @classmethod
    def above(cls, folder: str) -> "GitIgnores":
        """Those that `folder` inherits from its repository. None do if it is ignored, since the user asked for it."""
        ignores = cls()
        if (top := repository_root(folder)) is not None:
            for child in reversed((Path(folder), *Path(folder).parents)):
                if len(str(child)) > len(top):
                    parent = str(child.parent)
                    ignores = ignores.inside(parent, (".git", ".gitignore") if parent == top else (".gitignore",))
                    if ignores.ignore(str(child), is_folder=True):
                        ignores = cls()
        return ignores

    def inside(self, folder: str, names: Sequence[str]) -> "GitIgnores":
        """Those that apply in `folder`, which holds `names`."""
        files = [] if ".git" in names else list(self._files)
        for marker, name in ((".git", ".git/info/exclude"), (".gitignore", ".gitignore")):
            with suppress(OSError):
                if marker in names and Path(folder, name).is_file():
                    files.insert(0, _IgnoreFile(folder, Path(folder, name).read_text("utf-8-sig", "surrogateescape")))
        return GitIgnores(files)

    def ignore(self, path: str, *, is_folder: bool) -> bool:
        for file in self._files:
            if (verdict := file.verdict(path, is_folder)) is not None:
                return verdict
        return False


def repository_root(folder: str) -> str | None:
    return next((str(one) for one in (Path(folder), *Path(folder).parents) if os.path.exists(one / ".git")), None)


def _translated(text: str) -> Iterator[tuple[_Line, bool]]:
    """Each pattern, and whether it is for folders only."""
    for line in text.split("\n"):
        if line.strip() and not line.startswith("#"):
            from pathspec import GitIgnoreSpec

            is_for_folders = line.rstrip().endswith("/")
            glob = line.rstrip()[:-1] if is_for_folders else line
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", FutureWarning)  # `re` warns of sets such as `[[]` and `[a&&b]`.
                    patterns = GitIgnoreSpec.from_lines([_ESCAPE_OR_SET.sub(_without_classes, glob)]).patterns
            except (KeyError, ValueError, re.error):  # git skips a malformed line.
                continue
            for pattern in patterns:
                if pattern.regex is not None and pattern.include is not None:
                    yield _Line(pattern.regex, pattern.include, "/" not in glob), is_for_folders


def _without_classes(part: re.Match[str]) -> str:
    """pathspec doesn't know `[[:digit:]]`. Raises `KeyError` for a class that git doesn't know either."""
    return part[0][0] + _POSIX_CLASS.sub(lambda name: _POSIX_RANGES[name[1]], part[0][1:])
