"""The glob patterns of `exclude` and `per-file-ignores`, which mean what they mean to ruff."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class Patterns:
    """A pattern matches a name at any depth, or a path from `root`. `*` matches slashes too."""

    def __init__(self, patterns: Iterable[str], root: str) -> None:
        self._root = root.rstrip(os.sep) + os.sep
        self.written = tuple(patterns)
        self._names, self._paths = _compiled(self.written, root)

    def match(self, path: str) -> bool:
        """`path` is absolute."""
        return bool(self._names.match(path.rpartition(os.sep)[2]) or self._paths.match(path))

    def match_within(self, path: str) -> bool:
        """Whether they match `path` or a folder between it and the root."""
        while not self.match(path):
            path = path.rpartition(os.sep)[0]
            if not path.startswith(self._root):
                return False
        return True


@lru_cache(maxsize=64)  # The server reads the settings for each edit.
def _compiled(patterns: tuple[str, ...], root: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For names, and for paths."""
    names, paths = [], []
    for pattern in (plain for written in patterns for plain in _expanded(written.strip().replace("\\", "/"))):
        if "/" not in pattern.rstrip("/"):
            names.append(pattern.rstrip("/"))
        paths.append(os.path.normpath(Path(re.sub(r"[][*?]", r"[\g<0>]", root), pattern)))
    return _any_of(names), _any_of(paths)


def _expanded(pattern: str) -> Iterator[str]:
    """`fnmatch` knows neither `{a,b}` nor that `**/` may stand for no folder at all."""
    if braces := _BRACES.search(pattern):
        for choice in braces.group(1).split(","):
            yield from _expanded(pattern[: braces.start()] + choice + pattern[braces.end() :])
    elif "**/" in pattern:
        for folders in ("", "*/"):
            yield from _expanded(pattern.replace("**/", folders, 1))
    elif pattern:
        yield pattern


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)", re.IGNORECASE if os.name == "nt" else 0)
