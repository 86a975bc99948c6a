"""Finds the folders in which a project's libraries are installed, without running its Python."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

_LAYOUTS = ("lib/python3*/site-packages", "lib/pypy3*/site-packages", "Lib/site-packages")
_FOLDER_NAMES = (".venv", "venv")


def library_folders(folder: str) -> tuple[str, ...]:
    """Those of the first environment that exists for code in `folder`, with its editable installs."""
    for prefix in _environments(folder):
        if sites := _sites(prefix):
            return tuple(dict.fromkeys(root for site in sites for root in (site, *_editable(site))))
    return ()


def _environments(folder: str) -> Iterator[str]:
    """An active one, then one in the project, then conda's base, then the one that torchlint is installed in."""
    virtual, conda = os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")
    yield from filter(None, [virtual, os.environ.get("CONDA_DEFAULT_ENV") != "base" and conda])
    for above in (Path(folder), *Path(folder).parents):
        yield from (str(above / name) for name in _FOLDER_NAMES if os.path.isfile(above / name / "pyvenv.cfg"))
        if os.path.exists(above / ".git"):
            break
    yield from filter(None, [conda, sys.prefix])


def _sites(prefix: str) -> list[str]:
    lines = (line.partition("=") for line in _lines(Path(prefix, "pyvenv.cfg")))
    settings = {key.strip(): value.strip() for key, _, value in lines}
    prefixes = [os.path.abspath(prefix)]
    if settings.get("include-system-site-packages") == "true" and (home := settings.get("home")):
        prefixes += (home, os.path.dirname(home))
    patterns = (os.path.join(escape(prefix), layout) for prefix in prefixes for layout in _LAYOUTS)
    return [os.path.normpath(site) for pattern in patterns for site in sorted(glob(pattern), reverse=True)]


def _editable(site: str) -> Iterator[str]:
    """The folders that `.pth` files name. Their lines of code are not run."""
    for file in sorted(glob(os.path.join(escape(site), "*.pth"))):
        folders = (os.path.normpath(os.path.join(site, line.strip())) for line in _lines(Path(file)) if line.strip())
        yield from filter(os.path.isdir, folders)


def _lines(file: Path) -> list[str]:
    with suppress(OSError):
        if file.is_file():
            return file.read_text("utf-8-sig", "replace").splitlines()
    return []
