"""What a rule is."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import libcst as cst

from torchlint.findings import Elsewhere, Finding, Fix, Related, Severity
from torchlint.selectors import Selector, nodes_of
from torchlint.semantic.model import SemanticModel
from torchlint.source.text import Span

if TYPE_CHECKING:
    from torchlint.edits.editor import Editor

_LINE_BREAK = re.compile(r"[\r\n]+[ \t]*")


class Rule(cst.CSTVisitor):
    """A visitor whose docstring is its manual page. Its name is that of its file, with hyphens.

    It is called as libcst calls any visitor: `visit_X` and `leave_X` in source order, and nothing inside a node whose
    `visit_X` returns False. What the engine can't honour, such as a visitor for comments, is refused when the rule is
    loaded. The catalog reads `code`, `severity`, `opt_in` and `aliases` from the source, so they are written out in the
    rule's own class.
    """

    code: ClassVar[str]
    help: ClassVar[str] = ""
    """The remedy, in one line."""
    starts_from: ClassVar[Selector] = nodes_of(cst.CSTNode)  # type: ignore[type-abstract]
    """The nodes that its methods are called for: see `selectors`. It is for speed, and must change no finding."""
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
        from torchlint.edits.editor import Editor  # Most runs find nothing to fix.

        return Editor(self.model)

    @classmethod
    def rule_name(cls) -> str:
        return cls.__module__.rpartition(".")[2].replace("_", "-")

    @classmethod
    def applies_to(cls, model: SemanticModel) -> bool:
        """Whether it can fire in this file at all."""
        return not cls.needs_modules or model.defines_modules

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
        message = _LINE_BREAK.sub("", message)  # The code that it quotes may have some.
        severity, help = severity or self.severity, help or self.help
        self.findings.append(
            Finding(self.code, self.rule_name(), severity, message, help, span, related, fix, other_code)
        )

    def related(self, node: cst.CSTNode, message: str) -> Related:
        """`node` may be in another of the project's files."""
        home = self.model.file_of(node)
        span = home.tree.span(node)
        if home is self.model:
            return Related(message, span)
        return Related(message, Elsewhere(home.path, *map(home.tree.source.position, span)))
