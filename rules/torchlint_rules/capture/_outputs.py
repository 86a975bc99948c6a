"""Whether a value goes into what a function returns."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.syntax import nodes

_MUTATORS = names("append extend insert update add")
_MOST_PLACES = 300


def feeds_output(model: SemanticModel, start: cst.BaseExpression) -> bool:
    """Logging, assertions, the tests of branches and what is only stored don't count."""
    seen = {id(start)}
    pending: list[cst.CSTNode] = [start]
    while pending and len(seen) < _MOST_PLACES:
        for place in _onward(model, pending.pop()):
            if place is None:
                return True
            if id(place) not in seen:
                seen.add(id(place))
                pending.append(place)
    return False


def _onward(model: SemanticModel, node: cst.CSTNode) -> Iterator[cst.CSTNode | None]:
    """The next places that the value of `node` gets to. None is the output."""
    for child, parent in model.tree.lineage(node):
        match parent:
            case cst.Return() | cst.Yield() | cst.Lambda():
                function = model.scopes.function_around(child)
                is_helper = isinstance(function, cst.FunctionDef) and not model.calls.is_entry(function)
                callers = model.calls.callers(function) if function and is_helper else []
                yield from (call for call, _ in callers) if callers else [None]
            case cst.Assign():
                yield from (use for each in parent.targets for use in _reads_of(model, each.target))
            case cst.AnnAssign() | cst.AugAssign():
                yield from _reads_of(model, parent.target)
            case cst.For() if model.call_to(parent.iter, "builtins.range"):
                # It decides how often the body runs.
                changes = model.tree.walk(parent.body, cst.BaseSmallStatement, nested=False)  # type: ignore[type-abstract]
                yield from (each.value for each in changes if isinstance(each, cst.Assign | cst.AugAssign | cst.Expr))
            case cst.For():
                yield from _reads_of(model, parent.target)
            case cst.Expr(value=cst.Call(func=cst.Attribute(value=receiver, attr=name))):
                if name.value in _MUTATORS or name.value.endswith("_"):
                    yield from _reads_of(model, receiver)
            case cst.NamedExpr():
                yield from _reads_of(model, parent.target)
                continue
            case cst.IfExp() if child is parent.test:
                pass
            case cst.FormattedString() | cst.CompIf() | cst.BaseSmallStatement() | cst.BaseCompoundStatement():
                pass
            case _:
                continue
        return


def _reads_of(model: SemanticModel, target: cst.BaseExpression) -> Iterator[cst.CSTNode]:
    """The reads of the variables that writing to `target` sets or changes."""
    if isinstance(target, cst.Tuple | cst.List):
        yield from (use for each in target.elements for use in _reads_of(model, each.value))
    elif isinstance(target, cst.Subscript):
        yield from _reads_of(model, target.value)
    elif isinstance(target, cst.Name | cst.Attribute) and nodes.dotted(target):
        own = model.scopes.binding_at(target)
        for binding in [own] if own else model.variables.bindings(target):
            yield from model.variables.uses(binding)
