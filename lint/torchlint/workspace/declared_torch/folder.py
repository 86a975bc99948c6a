"""Access to the files of one folder."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from torchlint.source.encodings import decode_settings

_ENDINGS = (".txt", ".in", ".pip", ".toml", ".cfg", ".yml", ".yaml", ".lock", "setup.py", "Pipfile", ".git")
_SUBFOLDER = re.compile(r"requirements?|reqs|envs?|environments?|\.?conda(?:[-_.](?:recipe|envs?))?|recipe", re.I)
_DEVELOPMENT = re.compile(
    r"(?<![a-z])(?:dev(?:el(?:op(?:ment)?)?)?|(?:readthe)?docs?|documentation|test(?:s|ing)?|lint(?:ing)?|ci|quality"
    r"|typing|build|bench(?:marks?)?|examples?|demos?)(?![a-z])",
    re.IGNORECASE,
)


def may_declare(name: str) -> bool:
    """Whether a file or subfolder of this name can matter to the search."""
    return name.endswith(_ENDINGS) or bool(_SUBFOLDER.fullmatch(name))


def is_for_development(name: str) -> bool:
    """Whether an extra or a list of this name serves the project's developers rather than its users."""
    return bool(_DEVELOPMENT.search(name))


def at(table: Any, *keys: str) -> object:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def table_at(table: object, *keys: str) -> dict[str, object]:
    found = at(table, *keys)
    return found if isinstance(found, dict) else {}


class Folder:
    """`on_read` hears of each file and folder just before it is read, whether or not it exists."""

    def __init__(self, path: str, on_read: Callable[[str], None]) -> None:
        self.path = path
        self._on_read = on_read
        self.names = self._list(path)

    @cached_property
    def nested_names(self) -> list[str]:
        """`names`, and what is in subfolders such as `requirements/`."""
        subfolders = filter(_SUBFOLDER.fullmatch, self.names)
        return self.names + [f"{folder}/{name}" for folder in subfolders for name in self._list(self.path_of(folder))]

    def path_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.path, name))

    def text(self, name: str) -> str:
        path = self.path_of(name)
        self._on_read(path)
        if not os.path.isfile(path):
            return ""
        try:
            with open(path, "rb") as file:
                return decode_settings(file.read()).replace("\r\n", "\n").replace("\r", "\n")
        except OSError:
            return ""

    def toml(self, name: str) -> dict[str, object]:
        text = self.text(name) if name in self.names else ""
        if not re.search("torch|dynamic|requirements_txt", text, re.IGNORECASE):
            return {}
        import tomli

        try:
            return tomli.loads(text)
        except (ValueError, RecursionError):
            return {}

    def _list(self, path: str) -> list[str]:
        self._on_read(path)
        try:
            return sorted(filter(may_declare, os.listdir(path)))
        except OSError:
            return []
