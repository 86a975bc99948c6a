"""Finds the installed plugins, without running any."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torchlint.plugins.records import Plugin, PluginError

GROUP = "torchlint.rules"

_SITE_FOLDERS = ("site-packages", "dist-packages")


def installed() -> list[Plugin]:
    """Raises `PluginError`."""
    by_module: dict[str, Plugin] = {}
    for metadata in _offering_rules():
        for plugin in _declared_in(metadata):
            by_module.setdefault(plugin.location, plugin)
    return sorted(by_module.values())


def named_by(path: str) -> Plugin:
    return Plugin(path.removeprefix(os.path.join(os.getcwd(), "")), path)


def _offering_rules() -> Iterator[str]:
    """The folders of metadata that mention the group. `importlib.metadata` would add a third to a warm run."""
    for folder in dict.fromkeys(sys.path):
        with suppress(OSError):
            for name in sorted(os.listdir(folder)) if _is_environment(folder) else ():
                if name.endswith((".dist-info", ".egg-info")) and _mentions_group(os.path.join(folder, name)):
                    yield os.path.join(folder, name)


def _is_environment(folder: str) -> bool:
    """`PYTHONPATH=.`, or a stray colon in it, doesn't install the project that is linted."""
    return os.path.basename(folder) in _SITE_FOLDERS or not os.path.samefile(folder, os.curdir)


def _mentions_group(metadata: str) -> bool:
    try:
        with open(os.path.join(metadata, "entry_points.txt"), "rb") as file:
            return GROUP.encode() in file.read()
    except OSError:
        return False


def _declared_in(metadata: str) -> Iterator[Plugin]:
    from importlib.metadata import PathDistribution

    package = os.path.basename(metadata).rpartition(".")[0].replace("-", " ", 1)
    try:
        entry_points = PathDistribution(Path(metadata)).entry_points.select(group=GROUP)
    except (ValueError, TypeError) as error:
        raise PluginError(package, f"its entry points are malformed: {error}") from None
    for entry_point in entry_points:
        plugin = Plugin(package, entry_point.value)
        if not all(map(str.isidentifier, entry_point.value.split("."))):
            raise plugin.failure(f"its entry point must name a module or a package, not `{entry_point.value}`")
        yield plugin
