"""Runs the rules over one text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NoReturn

import libcst as cst

from torchlint import registry
from torchlint.config.options import LintOptions
from torchlint.engine.teardown import take_apart
from torchlint.findings import Finding
from torchlint.rule import Rule
from torchlint.selectors import Search, nodes_of
from torchlint.semantic.model import SemanticModel
from torchlint.semantic.resolve.project import Project
from torchlint.source.text import SourceError, Span
from torchlint.syntax.tree import SyntaxTree
from torchlint.visitors import visited_types

_Names = dict[type[cst.CSTNode], str]

Selection = Mapping[type[Rule], Sequence[cst.CSTNode]]
"""The nodes that each rule is shown, in source order."""
Screen = Callable[[SemanticModel, Selection], Selection]
"""Leaves out nodes at which a rule is known to find nothing."""


class RuleCrash(Exception):
    """A fault in torchlint."""

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(code, cause)
        self.code = code
        self.cause = cause


def run_rules(
    tree: SyntaxTree,
    path: str,
    options: LintOptions,
    project: Project,
    cells: Sequence[Span] = (),
    *,
    use_selectors: bool = True,
    screen: Screen | None = None,
) -> list[Finding]:
    """The findings in order of position, before suppression. Call it on a deep stack.

    `cells` are the spans of a notebook's cells. Without `use_selectors` every rule sees every node, which must change
    nothing. Raises `SourceError` and `RuleCrash`.
    """
    # A screen drops most nodes anyway, so being exact about them would be wasted.
    search = Search(SemanticModel(tree, path, options, project, cells), is_rough=screen is not None)
    rules = (rule for code, rule in registry.rules().items() if code in options.codes)
    selection: Selection = {
        rule: shown for rule in rules if (shown := select(rule, search, use_selectors=use_selectors))
    }
    findings: dict[tuple[Span, str, str], Finding] = {}
    for rule, nodes in (screen(search.model, selection) if screen else selection).items():
        for finding in check(rule, search.model, nodes) if nodes else ():
            findings.setdefault((finding.span, finding.code, finding.message), finding)
    take_apart(search.model)
    return [findings[key] for key in sorted(findings)]


def select(rule_type: type[Rule], search: Search, *, use_selectors: bool = True) -> list[cst.CSTNode]:
    try:
        if not rule_type.applies_to(search.model):
            return []
        node_types = visited_types(rule_type)
        is_selective = use_selectors and rule_type.starts_from is not Rule.starts_from
        selector = rule_type.starts_from if is_selective else nodes_of(*node_types)
        return search.tree.in_order({node for node in selector.find(search) if type(node) in node_types})
    except Exception as error:
        _fail(rule_type, error)


def check(rule_type: type[Rule], model: SemanticModel, selected: Iterable[cst.CSTNode]) -> list[Finding]:
    try:
        rule = rule_type(model)
        _visit(rule, selected)
    except Exception as error:
        _fail(rule_type, error)
    return rule.findings


def _fail(rule_type: type[Rule], error: Exception) -> NoReturn:
    if isinstance(error, SourceError):
        raise error
    if isinstance(error, RecursionError):
        raise SourceError("code is nested too deeply") from None
    raise RuleCrash(rule_type.code, f"{type(error).__name__}: {error}") from error


def _visit(rule: Rule, selected: Iterable[cst.CSTNode]) -> None:
    """Makes the calls that libcst's walk would make for these nodes, which are in source order."""
    names, leave = _method_names(type(rule))
    visit = {node_type: getattr(rule, name) for node_type, name in names.items()}
    is_inside = rule.tree.is_inside
    entered: list[cst.CSTNode] = []  # Those that are still to be left, the innermost last.
    pruned = None
    for node in selected:
        if pruned and is_inside(node, pruned):
            continue
        while entered and not is_inside(node, entered[-1]):
            getattr(rule, leave[type(entered[-1])])(entered.pop())
        pruned = node if visit[type(node)](node) is False else None
        if type(node) in leave:
            entered.append(node)
    for node in reversed(entered):
        getattr(rule, leave[type(node)])(node)


@cache
def _method_names(rule_type: type[Rule]) -> tuple[_Names, _Names]:
    """Its `visit_` methods, and the `leave_` methods that do something."""
    node_types = visited_types(rule_type)
    visit = {node_type: f"visit_{node_type.__name__}" for node_type in node_types}
    leave = {
        node_type: name
        for node_type in node_types
        if getattr(rule_type, name := f"leave_{node_type.__name__}") is not getattr(Rule, name)
    }
    return visit, leave
