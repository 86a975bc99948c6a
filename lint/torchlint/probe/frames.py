"""Tells the user's lines from those of torch, Python and the probe. Both the command and its worker load this file."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .records import Site

_INSTALL_FOLDERS = ("site-packages", "dist-packages")


class Libraries(NamedTuple):
    """The files and folders whose lines are never blamed."""

    standard: str
    others: list[str]

    def hold(self, filename: str) -> bool:
        if filename.startswith("<") or any((filename + os.sep).startswith(path + os.sep) for path in self.others):
            return True
        below = filename.removeprefix(self.standard + os.sep)
        return below != filename and not below.startswith(_INSTALL_FOLDERS)

    def first_user_site(self, sites: Iterable[Site]) -> Site | None:
        return next((site for site in sites if not self.hold(site.filename)), None)


def show_site(site: Site) -> str:
    path = Path(site.filename)
    return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}:{site.row}"


def at(site: Site | None) -> str:
    """The end of a sentence that says where, when that is known."""
    return f" at {show_site(site)}" if site else ""
