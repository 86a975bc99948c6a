"""Finds the settings that apply to a file."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchlint.catalog import catalog, catalog_without_plugins
from torchlint.config.keys import SettingsError, read_layer
from torchlint.config.selection import Catalog
from torchlint.config.settings import Layer, Settings
from torchlint.source.encodings import decode_settings
from torchlint.workspace.declared_torch import DeclaredTorch, TorchRange

_PYPROJECT = "pyproject.toml"
_FILE_NAMES = ("torchlint.toml", _PYPROJECT)
_OUR_NAME = re.compile(r"torch[-_]?lint", re.IGNORECASE)


class SettingsLookup:
    """Reads each settings file once. Paths are absolute, and any method may raise `SettingsError`.

    `command_line` has the keys and values of a settings file, and wins over it. `config` replaces the search.
    `on_read` hears of each file and folder that the search consults, whether or not it exists. Without `runs_rules`
    no plugin is loaded, and the settings may name the rules of any.
    """

    def __init__(
        self,
        command_line: Mapping[str, object] | None = None,
        config: Path | None = None,
        *,
        isolated: bool = False,
        runs_rules: bool = True,
        on_read: Callable[[str], None] = lambda path: None,
    ) -> None:
        cwd = str(Path.cwd())
        self._catalog = catalog() if runs_rules else catalog_without_plugins()
        self._command_line = read_layer(command_line or {}, cwd, self._catalog, lambda key: f"--{key}")
        layer = _read(config, cwd, self._catalog) if config else {}
        if layer is None:
            raise SettingsError(f"{config}: there is no [tool.torchlint] table")
        self._fallback = self._settings(cwd, layer, config)
        self._searches = not isolated and config is None
        self._by_folder: dict[str, Settings] = {}
        self._declared = None if isolated else DeclaredTorch(on_read)
        self._on_read = on_read
        self._with_target: dict[tuple[str, TorchRange], Settings] = {}
        self._by_file: dict[str, Settings] = {}

    def for_file(self, path: str) -> Settings:
        """With the torch that the project declares, if no setting names one."""
        if path not in self._by_file:
            folder = os.path.dirname(path)
            settings = self.for_folder(folder)
            if settings.target_torch is None and self._declared and (declared := self._declared.for_file(path)).source:
                oldest, newest, source = declared
                if (folder, declared) not in self._with_target:
                    targeted = replace(settings, target_torch=oldest, newest_torch=newest, torch_source=source)
                    self._with_target[folder, declared] = targeted
                settings = self._with_target[folder, declared]
            self._by_file[path] = settings
        return self._by_file[path]

    def for_folder(self, folder: str) -> Settings:
        if not self._searches:
            return self._fallback
        if folder not in self._by_folder:
            self._by_folder[folder] = self._search(folder)
        return self._by_folder[folder]

    def _search(self, folder: str) -> Settings:
        for name in _FILE_NAMES:
            path = os.path.join(folder, name)
            self._on_read(path)
            if os.path.isfile(path) and (layer := _read(Path(path), folder, self._catalog)) is not None:
                return self._settings(folder, layer, Path(path))
        parent = os.path.dirname(folder)
        return self._fallback if parent == folder else self.for_folder(parent)

    def _settings(self, root: str, layer: Layer, file: Path | None) -> Settings:
        return Settings.default(root, self._catalog, file).overlaid(layer).overlaid(self._command_line)


def _read(path: Path, root: str, rules: Catalog) -> Layer | None:
    """None for a `pyproject.toml` that says nothing about torchlint."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    text = decode_settings(data)
    if path.name == _PYPROJECT and not _OUR_NAME.search(text):
        return None
    import tomli

    try:
        document = tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path}: invalid TOML: {error}") from None
    is_shared = path.name == _PYPROJECT or (path.name not in _FILE_NAMES and "tool" in document)
    table = _our_table(path, document) if is_shared else document
    return None if table is None else read_layer(table, root, rules, lambda key: f"{path}: `{key}`")


def _our_table(path: Path, document: dict[str, Any]) -> Mapping[str, object] | None:
    tools = document["tool"] if isinstance(document.get("tool"), dict) else {}
    if isinstance(table := tools.get("torchlint"), dict):
        return table
    for prefix, tables in (("", document), ("tool.", tools), ("tools.", document.get("tools"))):
        for name in filter(_OUR_NAME.fullmatch, tables if isinstance(tables, dict) else ()):
            raise SettingsError(f"{path}: `{prefix}{name}` is not read; did you mean the table [tool.torchlint]?")
    return None
