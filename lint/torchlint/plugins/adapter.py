"""Makes a plugin's rule into one that the engine can run."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar

import libcst as cst

from torchlint import api
from torchlint.api._files import Files
from torchlint.api._rule import Report
from torchlint.config.selection import RuleInfo, is_plugin_code
from torchlint.findings import Severity
from torchlint.plugins.blame import explained
from torchlint.plugins.importing import running_a_plugin
from torchlint.plugins.records import PluginCrash
from torchlint.rule import Rule
from torchlint.semantic.model import SemanticModel
from torchlint.source.text import SourceError
from torchlint.visitors import UnsupportedRule, visitor_methods

_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")
_NO_TRANSFORMER = "a rule is no transformer, and fixes by passing edits from `self.edit` to `self.report` in a `Fix`"


class _Adapter(Rule):
    public: ClassVar[type[api.Rule]]

    def __init__(self, model: SemanticModel) -> None:
        super().__init__(model)
        self._files = Files(model)
        self._visited: cst.CSTNode = model.tree.module
        with _blamed():
            # In two steps, so that an `__init__` of its own needs no arguments and can use the model.
            rule = self._rule = self.public.__new__(self.public)
            rule.model, rule.edit, rule._on_report = api.Model(self._files), api.Editor(self._files), self._record
            self.public.__init__(rule)

    @classmethod
    def rule_name(cls) -> str:
        return _name(cls.public)

    def _record(self, report: Report) -> None:
        node, message, fix, severity, labels = report
        if not isinstance(message, str) or not isinstance(fix, api.Fix | None) or type(severity) is not api.Severity:
            raise TypeError("`report` takes a node, a message, and perhaps a `Fix` and a `Severity`")
        if self._files.home_of(node) is not self.model:
            node, labels = self._visited, {node: "because of this", **labels}
        related = [self.related(other, str(label)) for other, label in labels.items() if self._files.home_of(other)]
        self.report(node, message, fix._fix if fix else None, *related, severity=Severity(severity.value))


def adapted(public: type[api.Rule]) -> type[Rule]:
    """Raises `UnsupportedRule` for one that would not run as it is written."""
    _check_attributes(public)
    selector = public.starts_from._selector if public.starts_from else Rule.starts_from
    members = {
        "public": public,
        "code": public.code,
        "help": public.help,
        "severity": Severity(public.severity.value),
        "opt_in": public.opt_in,
        "starts_from": selector,
    }
    methods = {name: _forwarding(name) for name in visitor_methods(public, selector.node_types)}
    for name in methods:
        _check_signature(public, name)
    return type(public.__name__, (_Adapter,), members | methods)


def described(public: type[api.Rule], plugin: str) -> RuleInfo:
    """The first paragraph of its docstring is its summary."""
    first, _, page = inspect.cleandoc(public.__doc__ or "").partition("\n\n")
    summary = " ".join(first.split())
    return RuleInfo(public.code, _name(public), summary, page.strip(), public.severity.value, public.opt_in, (), plugin)


def _name(public: type[api.Rule]) -> str:
    return "-".join(_WORD.findall(public.__name__)).lower()


def _check_attributes(public: type[api.Rule]) -> None:
    if not hasattr(public, "code"):
        raise UnsupportedRule('there is no `code`: add one such as `code = "ACME001"`')
    if not isinstance(public.code, str) or not is_plugin_code(public.code):
        raise UnsupportedRule(
            f"the code {public.code!r} must be capitals and then digits, as in ACME001, and not start with TL or TOR"
        )
    if inspect.isabstract(public):
        raise UnsupportedRule(f"`{min(public.__abstractmethods__)}` is not implemented")
    for name, kind, example in (
        ("severity", api.Severity, "`Severity.ERROR` or `Severity.WARNING`"),
        ("help", str, "a string"),
        ("opt_in", bool, "True or False"),
        ("starts_from", api.Selector | None, 'a selector, such as `calls_to("torch.load")`'),
    ):
        if not isinstance(getattr(public, name), kind):
            raise UnsupportedRule(f"`{name}` must be {example}")


def _check_signature(public: type[api.Rule], name: str) -> None:
    if inspect.isfunction(method := inspect.getattr_static(public, name)):
        try:
            inspect.signature(method, follow_wrapped=False).bind("self", "node")
        except TypeError:
            raise UnsupportedRule(f"`{name}` must take just `self` and the node: {_NO_TRANSFORMER}") from None


def _forwarding(name: str) -> Callable[[_Adapter, cst.CSTNode], object]:
    def method(self: _Adapter, node: cst.CSTNode) -> object:
        self._visited = node
        with _blamed():
            returned = getattr(self._rule, name)(node)
        if isinstance(returned, cst.CSTNode | cst.RemovalSentinel | cst.FlattenSentinel | api.Edit | api.Fix):
            raise PluginCrash(f"the {type(returned).__name__} that `{name}` returns changes nothing: {_NO_TRANSFORMER}")
        return returned

    return method


@contextmanager
def _blamed() -> Iterator[None]:
    try:
        with running_a_plugin():
            yield
    except SourceError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginCrash(explained(error)) from error
