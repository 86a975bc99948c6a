"""Finds the files to lint."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchlint.workspace.gitignore import GitIgnores
from torchlint.workspace.settings_lookup import SettingsLookup

_SUFFIXES = (".py", ".pyi", ".ipynb")
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


def find_files(paths: Iterable[str], lookup: SettingsLookup, *, force_exclude: bool = False) -> list[str]:
    """Absolute paths in order, each file once. A folder that can't be listed stands for itself.

    What `paths` names is taken even if it is excluded, unless `force_exclude` is set.
    """
    found: dict[str, str] = {}
    for path in map(absolute, paths):
        if force_exclude and is_excluded(path, lookup):
            continue
        real_root = os.path.realpath(path)
        files = _walk(path, lookup) if os.path.isdir(path) else [(path, False)]
        for file, is_link in files:
            real = os.path.realpath(file) if is_link else os.path.normpath(f"{real_root}{os.sep}{file[len(path) :]}")
            if real not in found or file == real:
                found[real] = file
    return sorted(found.values())


def absolute(path: str) -> str:
    """Keeps symbolic links, except where a `..` after one makes them matter."""
    plain = os.path.abspath(path)
    return os.path.realpath(path) if ".." in path and os.path.realpath(plain) != os.path.realpath(path) else plain


def is_excluded(path: str, lookup: SettingsLookup) -> bool:
    """Whether the settings leave out `path` or a folder above it, within its project or the working directory."""
    lineage = [*map(str, reversed(Path(path).parents)), path]
    cwd = str(Path.cwd())
    top = lookup.for_folder(cwd).root if cwd in lineage else lookup.for_file(path).root
    below_top = lineage[lineage.index(top) + 1 :] if top in lineage else [path]
    return any(
        lookup.for_file(step).excludes(step) or any(os.path.exists(Path(step, name)) for name in ENVIRONMENT_MARKERS)
        for step in below_top
    )


def _walk(root: str, lookup: SettingsLookup) -> Iterator[tuple[str, bool]]:
    """Each file, and whether it is a link. Links to folders are not followed, so there are no loops."""
    pending = [(root, GitIgnores.above(root) if lookup.for_folder(root).respect_gitignore else GitIgnores())]
    while pending:
        folder, ignores = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            yield folder, False
            continue
        names = [entry.name for entry in entries]
        if folder != root and any(marker in names for marker in ENVIRONMENT_MARKERS):
            continue
        settings = lookup.for_folder(folder)
        ignores = ignores.inside(folder, names) if settings.respect_gitignore else GitIgnores()
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if not is_folder and not (entry.name.endswith(_SUFFIXES) and _is_file(entry)):
                continue
            if settings.excludes(entry.path) or ignores.ignore(entry.path, is_folder=is_folder):
                continue
            if is_folder:
                pending.append((entry.path, ignores))
            else:
                yield entry.path, entry.is_symlink()


def _is_file(entry: os.DirEntry[str]) -> bool:
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()
