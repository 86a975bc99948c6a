"""Imports a plugin's modules."""

import importlib
import importlib.util
import itertools
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from fnmatch import fnmatchcase
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

from torchlint.plugins.records import Plugin

_WITHOUT_RULES = ("test", "tests", "test_*", "*_test", "conftest", "setup", "__main__")

_numbers = itertools.count(1)


@contextmanager
def running_a_plugin() -> Iterator[None]:
    """What it prints must not end up in a report. Bytecode would outlive an edit within the same second."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.dont_write_bytecode = before


def modules_of(plugin: Plugin) -> list[ModuleType]:
    """Raises whatever the plugin's code does."""
    with running_a_plugin():
        if plugin.is_installed:
            return list(_with_submodules(importlib.import_module(plugin.location)))
        with _importable(_import_root(plugin.location)):
            return list(_with_submodules(_import_path(plugin.location)))


def own_path(plugin: Plugin) -> str | None:
    """The file or folder that holds it. For a module within a package that is its folder, which may hold its data."""
    if not plugin.is_installed:
        return plugin.location
    module = sys.modules.get(plugin.location)
    holder = module if hasattr(module, "__path__") else sys.modules.get(plugin.location.rpartition(".")[0], module)
    return next(iter(getattr(holder, "__path__", ())), getattr(holder, "__file__", None))


def may_hold_rules(module: str) -> bool:
    return not any(fnmatchcase(module, pattern) for pattern in _WITHOUT_RULES)


def _with_submodules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if may_hold_rules(found.name):
            yield from _with_submodules(importlib.import_module(f"{module.__name__}.{found.name}"))


def _import_root(path: str) -> str:
    """Where its absolute imports of its own modules start from."""
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    while os.path.isfile(os.path.join(folder, "__init__.py")) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


@contextmanager
def _importable(folder: str) -> Iterator[None]:
    """Last on the path and only for a while, so that no file in it stands in for a module that torchlint imports."""
    before = list(sys.path)
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path[:] = before


def _import_path(path: str) -> ModuleType:
    """Under a name of its own, since it may be called `rules.py` or `torch.py` like anything else."""
    name = f"_torchlint_plugin_{next(_numbers)}"
    if os.path.isdir(path):
        return _import_folder(name, path)
    folder, file = os.path.split(path)
    _import_folder(name, folder, run_init=False)  # For its relative imports.
    return _run(f"{name}.{file.partition('.')[0]}", path)


def _import_folder(name: str, folder: str, *, run_init: bool = True) -> ModuleType:
    if run_init and os.path.isfile(init := os.path.join(folder, "__init__.py")):
        return _run(name, init)
    package = sys.modules[name] = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    package.__path__ = [folder]
    return package


def _run(name: str, file: str) -> ModuleType:
    loader = SourceFileLoader(name, file)
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module
