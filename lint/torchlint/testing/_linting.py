"""Runs one plugin rule over a snippet, as `torchlint check` would."""

from __future__ import annotations

import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torchlint import plugins
from torchlint.api import Rule, Severity
from torchlint.config.options import LintOptions
from torchlint.config.selection import NOT_ANALYSED
from torchlint.engine import fixing
from torchlint.engine.results import Diagnostic
from torchlint.plugins.loading import from_rules
from torchlint.plugins.records import Plugin
from torchlint.source.documents import Cell, Document
from torchlint.workspace.project import DiskProject
from torchlint.workspace.recording import Recorder


@dataclass(frozen=True, kw_only=True)
class Finding:
    code: str
    message: str
    severity: Severity
    line: int
    """Where it starts, counting from 1."""
    text: str
    """The code that is reported."""
    fix: Literal["safe", "unsafe"] | None


def lint(
    rule: type[Rule], source: str, *, path: str = "model.py", files: Mapping[str, str] | None = None
) -> list[Finding]:
    """The findings of `rule` in `source`, which is dedented first, in order.

    `path` is where it lies in a scratch project, and `files` are that project's other files by path. Raises
    AssertionError if the rule is malformed or crashes, or if `source` doesn't parse.
    """
    document = Document.script(textwrap.dedent(source))
    found = _run(rule, document, path, files or {}, lambda diagnostics: ()).before.diagnostics
    return [_finding(diagnostic, document.cells[None]) for diagnostic in found]


def fix(
    rule: type[Rule],
    source: str,
    *,
    unsafe: bool = False,
    path: str = "model.py",
    files: Mapping[str, str] | None = None,
) -> str:
    """`source`, dedented, after `--fix` with this rule alone. `unsafe` stands for `--unsafe-fixes`.

    Raises AssertionError as `lint` does, and also if a fix would break the code or the fixes never come to an end.
    """

    def screen(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        return [diagnostic for diagnostic in diagnostics if diagnostic.is_fixable(unsafe)]

    return _run(rule, Document.script(textwrap.dedent(source)), path, files or {}, screen).document.text


def _run(
    rule: type[Rule], document: Document, path: str, files: Mapping[str, str], screen: fixing.Screen
) -> fixing.Fixed:
    if not isinstance(rule, type) or not issubclass(rule, Rule):
        raise TypeError(f"expected a subclass of torchlint.api.Rule, not {rule!r}")
    try:
        only_this_rule = from_rules([(Plugin(rule.__module__, rule.__module__), rule)])
    except plugins.PluginError as error:
        raise AssertionError(str(error)) from None
    options = LintOptions(frozenset({rule.code, NOT_ANALYSED}))
    with tempfile.TemporaryDirectory() as folder, plugins.using((), only_this_rule):
        for name, text in {"pyproject.toml": "", **files, path: document.text}.items():
            _write(Path(folder), name, textwrap.dedent(text))
        fixed = fixing.fix(
            document, str(Path(folder, path)), options, Recorder(DiskProject()), unsafe=True, screen=screen
        )
    if fixed.after.faults:
        raise AssertionError("\n".join(fixed.after.faults))
    for diagnostic in fixed.before.diagnostics:
        if diagnostic.code == NOT_ANALYSED:
            raise AssertionError(f"line {diagnostic.place.start.row} of the source: {diagnostic.message}")
    return fixed


def _write(project: Path, name: str, text: str) -> None:
    file = project / name
    if not file.resolve().is_relative_to(project.resolve()):
        raise ValueError(f"expected a relative path within the project, not {name!r}")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())


def _finding(diagnostic: Diagnostic, script: Cell) -> Finding:
    return Finding(
        code=diagnostic.code,
        message=diagnostic.message,
        severity=Severity(diagnostic.severity),
        line=diagnostic.place.start.row,
        text=script.slice(script.span(diagnostic.place)),
        fix=None if diagnostic.fix is None else "safe" if diagnostic.fix.is_safe else "unsafe",
    )
