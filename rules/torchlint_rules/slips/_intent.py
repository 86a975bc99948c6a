"""Whether the code after a discarded result shows that the result was wanted."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import effects, layers
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import DeviceKind
from torchlint_rules.slips._purity import PureCall, Purity

_KEEP_VALUES = effects.CONVERSIONS | names("clone contiguous detach")
_MUST_MATCH_MODULE = effects.CONVERSIONS & layers.MODULE_TRANSFORMS - {"float"}


class Intent(Enum):
    WANTED = auto()
    """Later code computes with the unchanged tensor, and the change would matter."""
    UNCLEAR = auto()
    UNWANTED = auto()
    """Later code may work only because the statement does nothing."""


def intent_of(model: SemanticModel, call: PureCall, statement: cst.Expr) -> Intent:
    subject = call.subject
    if subject is None:
        return Intent.UNCLEAR
    steps = _methods(statement.value, subject) | {call.name}
    # Code that needed the new shape would have failed at its first run.
    if steps & effects.RESHAPES:
        return Intent.UNWANTED
    reads = model.analysis(Purity).reads_after(subject, statement)
    if not steps <= _KEEP_VALUES:
        return Intent.WANTED if reads or not isinstance(subject, cst.Name) else Intent.UNCLEAR
    if steps.isdisjoint(_MUST_MATCH_MODULE):
        return Intent.UNCLEAR
    verdicts = {_after_conversion(model, read, steps) for read in reads}
    return next((verdict for verdict in (Intent.UNWANTED, Intent.WANTED) if verdict in verdicts), Intent.UNCLEAR)


def _methods(node: cst.BaseExpression, subject: cst.BaseExpression) -> set[str]:
    """The names of the chain of calls that leads from `subject` to `node`."""
    if node is subject or not isinstance(node, cst.Call) or not isinstance(node.func, cst.Attribute):
        return set()
    return {node.func.attr.value} | _methods(node.func.value, subject)


def _after_conversion(model: SemanticModel, read: cst.BaseExpression, steps: set[str]) -> Intent:
    """A tensor must be where, and of the type that, its partner is."""
    method, parent = model.tree.method_call_on(read), model.tree.parent(read)
    if steps == {"cpu"} and method:
        return Intent.UNCLEAR
    if method and method[0] in ("numpy", "cpu"):
        return Intent.UNWANTED
    if isinstance(parent, cst.BinaryOperation) and steps & {"to", "cuda", "xpu"}:
        partner = model.values.of(parent.right if read is parent.left else parent.left).tensor
        return Intent.UNWANTED if partner and partner.device_kind is DeviceKind.DEFAULT else Intent.UNCLEAR
    call = model.tree.call_given(read)
    if call is None or not isinstance(call.func, cst.Name) or model.names.qualified(call.func):
        return Intent.UNCLEAR
    applied = set(_conversions_of(model, call.func))
    if applied & steps & _MUST_MATCH_MODULE:
        return Intent.WANTED
    builders = [origin for origin in model.origins(call.func) if isinstance(origin, cst.Call)]
    is_placed = "to" in applied or any("device" in model.tree.text(builder) for builder in builders)
    return Intent.UNWANTED if builders and not is_placed else Intent.UNCLEAR


def _conversions_of(model: SemanticModel, module: cst.Name) -> Iterator[str]:
    """The methods, such as `cuda`, that are called on a module as it is made or later."""
    for binding in model.variables.bindings(module):
        if binding.assigned:
            yield from _methods(binding.assigned, module)
        uses = (place.node for place in model.flow.forward(binding, wrappers=True) if not place.path)
        yield from (method[0] for method in map(model.tree.method_call_on, uses) if method)
