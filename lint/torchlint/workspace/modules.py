"""Finds the file that an import means, from the layout of the folders."""

import os
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from torchlint.workspace.environment import library_folders

_INIT = "__init__.py"
_parent_of = lru_cache(maxsize=4096)(os.path.dirname)
PROJECT_MARKERS = frozenset({"pyproject.toml", "setup.py", "setup.cfg", "torchlint.toml", ".git"})


class ModuleFinder:
    """Lists each folder once, so it serves one run. `src` are import roots beyond those that the layout shows."""

    def __init__(self, src: Sequence[Path] = ()) -> None:
        self._src = tuple(map(str, src))
        self._home = os.path.expanduser("~")
        self._listings: dict[str, frozenset[str]] = {}
        self._roots: dict[str, tuple[str, ...]] = {}
        self._guessed_roots: dict[str, tuple[str, ...]] = {}
        self._found: dict[tuple[tuple[str, ...], str], str | None] = {}
        self.libraries = cache(library_folders)

    def find(self, folder: str, module: str) -> str | None:
        """What a file in `folder` gets for `module`. For a namespace package, the `__init__.py` that it lacks."""
        name = module.lstrip(".")
        if level := len(module) - len(name):
            for _ in range(level - 1):
                folder = _parent_of(folder)
            if not name:
                return os.path.join(folder, _INIT)
        roots = (folder,) if level else self._roots_of(folder)
        if not level and name.partition(".")[0] not in sys.stdlib_module_names:
            roots += self._guessed_roots.get(folder, ())
        key = (roots, name)
        if key not in self._found:
            self._found[key] = self._search(*key, is_relative=bool(level))
        return self._found[key]

    def find_installed(self, folder: str, module: str) -> str | None:
        """The same among the libraries that are installed for the project around `folder`."""
        return self._search(self.libraries(folder), module, is_relative=False)

    def _search(self, roots: Sequence[str], name: str, *, is_relative: bool) -> str | None:
        *packages, last = name.split(".")
        namespace = None
        for root in roots:
            if packages and packages[0] not in self._listing(root):
                continue
            parent = os.path.join(root, *packages) if packages else root
            if last not in self._listing(parent) and f"{last}.py" not in self._listing(parent):
                continue
            package = os.path.join(parent, last)
            inside = self._listing(package) if last in self._listing(parent) else frozenset()
            if _INIT in inside:
                return os.path.join(package, _INIT)
            if f"{last}.py" in self._listing(parent):
                return f"{package}.py"
            # A folder of data must not hide an installed package of the same name.
            if namespace is None and any(is_relative or entry.endswith(".py") for entry in inside):
                namespace = os.path.join(package, _INIT)
        return namespace

    def _roots_of(self, folder: str) -> tuple[str, ...]:
        """A script's own folder, the folder above each outermost package, then the project's top and its `src`."""
        if folder not in self._roots:
            roots = [*self._src] if _INIT in self._listing(folder) else [*self._src, folder]
            current = folder
            while (parent := _parent_of(current)) != current:
                if _INIT in self._listing(current) and _INIT not in self._listing(parent):
                    roots.append(parent)
                if not PROJECT_MARKERS.isdisjoint(self._listing(current)):
                    roots += (current, os.path.join(current, "src"))
                    break
                current = parent
            else:
                self._guessed_roots[folder] = self._folders_above(folder)
            self._roots[folder] = tuple(dict.fromkeys(roots))
        return self._roots[folder]

    def _folders_above(self, folder: str) -> tuple[str, ...]:
        """With nothing to mark the project's top, the folder that is linted may be any of them.

        Asking which it is would make a file's findings depend on the command. The home folder is no project.
        """
        above = []
        while (folder := _parent_of(folder)) != _parent_of(folder):
            above.append(folder)
        return tuple(parent for parent in above if parent != self._home and _INIT not in self._listing(parent))

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except (OSError, ValueError):
                self._listings[folder] = frozenset()
        return self._listings[folder]
