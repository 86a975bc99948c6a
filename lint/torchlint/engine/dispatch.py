"""Runs the rules over one text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import libcst as cst

from torchlint import registry
from torchlint.config.options import LintOptions
from torchlint.findings import Finding
from torchlint.rule import Rule
from torchlint.semantic.model import SemanticModel
from torchlint.semantic.project import Project
from torchlint.source.sections import Section
from torchlint.source.text import SourceError, Span, TooDeep
from torchlint.source.triggers import last_parts
from torchlint.syntax.tree import SyntaxTree


class RuleCrash(Exception):
    """A fault in torchlint."""

    def __init__(self, code: str, cause: str) -> None:
        super().__init__(code, cause)
        self.code = code
        self.cause = cause


@dataclass(frozen=True)
class _Plan:
    rule: type[Rule]
    is_triggered_by: Callable[[Section], bool]
    visitors: tuple[tuple[type[cst.CSTNode], str], ...]


def run_rules(
    tree: SyntaxTree,
    path: str,
    options: LintOptions,
    project: Project,
    cells: Sequence[Span] = (),
    *,
    skip_untriggered: bool = True,
) -> list[Finding]:
    """The findings in order of position, before suppression. Call it on a deep stack.

    `cells` are the spans of a notebook's cells. Raises `SourceError` and `RuleCrash`.
    """
    model = SemanticModel(tree, path, options, project, cells)
    findings: dict[tuple[Span, str, str], Finding] = {}
    for code, rule_type in registry.rules().items():
        if code in options.codes:
            for finding in _run(_plan(rule_type, rule_type.triggers_from(options)), model, skip_untriggered):
                findings.setdefault((finding.span, finding.code, finding.message), finding)
    return [findings[key] for key in sorted(findings)]


def _run(plan: _Plan, model: SemanticModel, skip_untriggered: bool) -> list[Finding]:
    if skip_untriggered and not plan.is_triggered_by(model.tree.sections.whole):
        return []
    try:
        if not plan.rule.applies_to(model):
            return []
        rule = plan.rule(model)
        for region in model.tree.regions:
            if not skip_untriggered or plan.is_triggered_by(region.section):
                for node_type, method in plan.visitors:
                    visit = getattr(rule, method)
                    for node in region.nodes.get(node_type, ()):
                        visit(node)
    except SourceError:
        raise
    except RecursionError:
        raise TooDeep("code is nested too deeply") from None
    except Exception as error:
        raise RuleCrash(plan.rule.code, f"{type(error).__name__}: {error}") from error
    return rule.findings


@cache
def _plan(rule: type[Rule], more_words: frozenset[str]) -> _Plan:
    usual = _trigger_test(rule)
    test = (lambda section: usual(section) or not more_words.isdisjoint(section.words)) if more_words else usual
    return _Plan(rule, test, tuple(_visitors(rule)))


def _trigger_test(rule: type[Rule]) -> Callable[[Section], bool]:
    triggers = rule.triggers
    if callable(triggers):
        return triggers
    if isinstance(triggers, re.Pattern):
        return lambda section: triggers.search(section.code) is not None
    words = last_parts(triggers)
    return lambda section: not words.isdisjoint(section.words)


def _visitors(rule: type[Rule]) -> Iterator[tuple[type[cst.CSTNode], str]]:
    for method in dict.fromkeys(name for base in rule.__mro__ if issubclass(base, Rule) for name in vars(base)):
        if method.startswith("visit_"):
            yield getattr(cst, method.removeprefix("visit_")), method
