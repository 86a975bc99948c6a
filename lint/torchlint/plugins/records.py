"""What is known of plugins before and after they are loaded."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from torchlint.config.selection import RuleInfo

if TYPE_CHECKING:
    from torchlint.rule import Rule

State = tuple[object, ...]


class PluginError(Exception):
    """A plugin can't be used."""

    def __str__(self) -> str:
        return "cannot load the plugin {}: {}".format(*self.args)


class PluginCrash(Exception):
    """A plugin's rule has raised an exception. The message says which, and where."""


class Plugin(NamedTuple):
    name: str
    """For messages: its path, or its package and version."""
    location: str
    """The absolute path of a file or folder, or the name of an installed module."""

    @property
    def is_installed(self) -> bool:
        return not os.path.isabs(self.location)

    def failure(self, cause: str) -> PluginError:
        return PluginError(self.name, cause)


@dataclass(eq=False)
class Loaded:
    rules: Mapping[str, type["Rule"]] = field(default_factory=dict)
    """By code, as the engine runs them."""
    described: tuple[RuleInfo, ...] = ()
    states: Mapping[str, State] = field(default_factory=dict)
    """Of each file and folder that they were loaded from."""
    fingerprint: str = ""
    """Differs after any change to those."""
    error: PluginError | None = None

    def checked(self) -> "Loaded":
        if self.error:
            raise self.error.with_traceback(None)
        return self


def have_changed(states: Mapping[str, State]) -> bool:
    return any(state_of(path) != state for path, state in states.items())


def state_of(path: str) -> State:
    """For a file its times and size, and for a folder the names in it that count."""
    try:
        if os.path.isdir(path):
            return tuple(sorted(filter(is_watched, os.listdir(path))))
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def is_watched(name: str) -> bool:
    return not name.startswith(".") and name != "__pycache__"
