"""The base class of a plugin's rules. `plugins.adapter` runs them."""

from collections.abc import Callable, Mapping
from enum import Enum
from typing import ClassVar, NamedTuple

import libcst as cst

from torchlint.api._edits import Editor, Fix
from torchlint.api._model import Model
from torchlint.api._selectors import Selector


class Severity(Enum):
    ERROR = "error"
    """The code fails, or computes the wrong thing."""
    WARNING = "warning"
    """Anything else that should change."""


class Report(NamedTuple):
    node: cst.CSTNode
    message: str
    fix: Fix | None
    severity: Severity
    related: Mapping[cst.CSTNode, str]


class Rule(cst.CSTVisitor):
    """A libcst visitor, made anew for each file. Its docstring is its page, and its name is its class's, hyphenated."""

    code: ClassVar[str]
    """Capitals and then digits, such as `ACME001`. `TL` and `TOR` are taken."""
    severity: ClassVar[Severity] = Severity.WARNING
    help: ClassVar[str] = ""
    """The remedy, in one line."""
    opt_in: ClassVar[bool] = False
    """Whether it is off until it is selected."""
    starts_from: ClassVar[Selector | None] = None
    """The only nodes that its methods are called for."""

    model: Model
    edit: Editor
    _on_report: Callable[[Report], None]

    def report(
        self,
        node: cst.CSTNode,
        message: str,
        fix: Fix | None = None,
        *,
        severity: Severity | None = None,
        related: Mapping[cst.CSTNode, str] | None = None,
    ) -> None:
        """Report a finding at `node`. `related` labels other nodes that explain it, in any file.

        A finding lies in the file that is linted, so one for a node from elsewhere goes to the node being visited.
        """
        self._on_report(Report(node, message, fix, severity or self.severity, related or {}))
