"""The settings of one folder: the defaults, then its settings file, then the command line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from torchlint.config.options import CaptureTarget, LintOptions, TorchVersion
from torchlint.config.patterns import Patterns
from torchlint.config.selection import Catalog, Selection

DEFAULT_EXCLUDE = (
    *(".bzr", ".direnv", ".eggs", ".git", ".git-rewrite", ".hg", ".ipynb_checkpoints", ".mypy_cache", ".nox"),
    *(".pants.d", ".pyenv", ".pytest_cache", ".pytype", ".ruff_cache", ".svn", ".torchlint_cache", ".tox", ".venv"),
    *(".vscode", "__pycache__", "__pypackages__", "_build", "buck-out", "dist", "node_modules", "site-packages"),
    "venv",
)

SEVERITIES = ("error", "warning")

Layer = Mapping[str, Any]
"""Checked values by key, with `_` for `-`: see `config.keys`."""


class FileIgnore(NamedTuple):
    patterns: Patterns
    is_negated: bool
    codes: frozenset[str]


@dataclass(frozen=True)
class Settings:
    root: str
    """The folder of the settings file, or the working directory."""
    codes: frozenset[str]
    exclude: Patterns
    file: Path | None = None
    """The settings file, if there is one."""
    extend_exclude: Sequence[Patterns] = ()
    per_file_ignores: Sequence[FileIgnore] = ()
    respect_gitignore: bool = True
    unsafe_fixes: bool = False
    unfixable: frozenset[str] = frozenset()
    fail_on: str = "warning"
    baseline: Path | None = None
    max_file_size: int = 4 << 20
    cache_dir: Path | None = None
    src: tuple[Path, ...] = ()
    target_torch: TorchVersion | None = None
    newest_torch: TorchVersion | None = None
    torch_source: str | None = None
    """The file that declares the project's torch, if no setting names one."""
    module_bases: frozenset[str] = frozenset()
    capture_targets: frozenset[CaptureTarget] = frozenset()
    banned_api: tuple[tuple[str, str], ...] = ()

    @classmethod
    def default(cls, root: str, catalog: Catalog, file: Path | None = None) -> "Settings":
        return cls(root, catalog.default_codes, Patterns(DEFAULT_EXCLUDE, root), file)

    def overlaid(self, layer: Layer) -> "Settings":
        values = dict(layer)
        selection = Selection(**{key: values.pop(key) for key in Selection._fields if key in values})
        if "extend_exclude" in values:
            values["extend_exclude"] = (*self.extend_exclude, values["extend_exclude"])
        return replace(self, codes=selection.applied_to(self.codes), **values)

    @cached_property
    def cache_folder(self) -> Path:
        return self.cache_dir or Path(self.root, ".torchlint_cache")

    def excludes(self, path: str) -> bool:
        """Whether a pattern matches this very file or folder. `path` is absolute."""
        return self.exclude.match(path) or any(patterns.match(path) for patterns in self.extend_exclude)

    def fails_on(self, severity: str) -> bool:
        return severity in ("error", self.fail_on)

    def options_for(self, path: str) -> LintOptions:
        ignored = [one.codes for one in self.per_file_ignores if one.patterns.match_within(path) != one.is_negated]
        return replace(self._options, codes=self.codes.difference(*ignored)) if ignored else self._options

    @cached_property
    def _options(self) -> LintOptions:
        return LintOptions(
            self.codes,
            self.target_torch,
            self.module_bases,
            self.capture_targets,
            self.unfixable,
            self.newest_torch,
            self.banned_api,
        )
