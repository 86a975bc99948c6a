"""What a rule is."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import libcst as cst

from torchlint.config.options import LintOptions
from torchlint.findings import Finding, Fix, Related, Severity
from torchlint.semantic.model import SemanticModel
from torchlint.source.text import Span

if TYPE_CHECKING:
    from torchlint.fixes.editor import Editor
from torchlint.source.triggers import SectionTest


class Rule(cst.CSTVisitor):
    """A visitor whose docstring is its manual page. Its name is that of its file, with hyphens.

    The engine calls each `visit_X` for the nodes of exactly that type. `leave_X` is never called. The catalog reads
    `code`, `severity`, `opt_in` and `aliases` from the source, so they are literals in the rule's own class.
    """

    code: ClassVar[str]
    help: ClassVar[str]
    """The remedy, in one line."""
    triggers: ClassVar[Collection[str] | re.Pattern[str] | SectionTest]
    """Words, a pattern or a test, without which the rule can't fire.

    The rule visits only the outermost functions whose code has one of them, and the others are not even parsed. Of a
    qualified name the last part counts, and the user's aliases are seen through. A pattern is searched for in the
    masked code: see `source.masking`. A test is a `staticmethod`, asked of the whole file and then of each function.
    """
    needs_modules: ClassVar[bool] = False
    """Whether it can fire only in a file that defines a module or an `autograd.Function`."""
    severity: ClassVar[Severity] = Severity.ERROR
    opt_in: ClassVar[bool] = False
    aliases: ClassVar[tuple[str, ...]] = ()
    """Other tools' codes that mean this rule."""

    def __init__(self, model: SemanticModel) -> None:
        super().__init__()
        self.model = model
        self.tree = model.tree
        self.findings: list[Finding] = []

    @cached_property
    def edit(self) -> "Editor":
        from torchlint.fixes.editor import Editor  # Most runs find nothing to fix.

        return Editor(self.model)

    @classmethod
    def rule_name(cls) -> str:
        return cls.__module__.rpartition(".")[2].replace("_", "-")

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        """Whether it can fire in this file at all, asked before any function is parsed for it."""
        return not cls.needs_modules or model.defines_modules

    @classmethod
    def triggers_from(cls, options: LintOptions) -> frozenset[str]:
        """More words that trigger it, for a rule whose reach a setting widens."""
        return frozenset()

    def report(
        self,
        place: cst.CSTNode | Span,
        message: str,
        fix: Fix | None = None,
        *related: Related,
        severity: Severity | None = None,
        help: str | None = None,
        other_code: str | None = None,
    ) -> None:
        """`message` is one line that names the user's symbol and the consequence."""
        span = place if isinstance(place, Span) else self.tree.span(place)
        severity, help = severity or self.severity, help or self.help
        self.findings.append(
            Finding(self.code, self.rule_name(), severity, message, help, span, related, fix, other_code)
        )

    def related(self, node: cst.CSTNode, message: str) -> Related:
        return Related(message, self.tree.span(node))
