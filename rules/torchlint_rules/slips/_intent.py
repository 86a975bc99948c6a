"""Whether the code after a discarded result shows that the result was wanted. That decides the severity, and the fix.

x.cuda()
model.cuda()(x)    # wanted: the module has moved, so its input must too
x.numpy()          # unwanted: this works only because `x` stayed on the CPU
"""

from enum import Enum, auto

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import effects, layers
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import DeviceKind
from torchlint_rules.slips._purity import PureCall, reads_after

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
    reads = reads_after(model, subject, statement)
    if not steps <= _KEEP_VALUES:
        return Intent.WANTED if reads or not isinstance(subject, cst.Name) else Intent.UNCLEAR
    if steps.isdisjoint(_MUST_MATCH_MODULE):
        return Intent.UNCLEAR
    places = (place for read in reads for place in model.flow.forward(read, callers=False, fields=False))
    uses = {place.node for place in places if not place.path and model.tree.has(place.node)}
    verdicts = {_after_conversion(model, use, steps) for use in uses}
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
    applied = _methods_applied_to(model, call.func)
    if applied & steps & _MUST_MATCH_MODULE:
        return Intent.WANTED
    builders = [source.node for source in model.flow.sources(call.func) if isinstance(source.node, cst.Call)]
    words = (word.value for builder in builders for word in model.file_of(builder).tree.nodes(cst.Name, builder))
    is_placed = "to" in applied or any("device" in word for word in words)
    return Intent.UNWANTED if builders and not is_placed else Intent.UNCLEAR


def _methods_applied_to(model: SemanticModel, module: cst.Name) -> set[str]:
    """Those, such as `cuda`, that are called on a module as it is made or later, in any file."""
    earlier = list(model.flow.backward(module, wrappers=True))
    variables = {binding for place in earlier for binding in model.file_of(place.node).bindings(place.node)}
    later = (place for binding in variables for place in model.flow.forward(binding, wrappers=True, callers=False))
    aliases = (place.node for place in (*earlier, *later) if not place.path)
    return {method[0] for alias in aliases if (method := model.file_of(alias).tree.method_call_on(alias))}
