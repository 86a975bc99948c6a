"""Where a search for a written tensor meets a *leaf*: a tensor that autograd collects gradients for.

nn.Parameter(zeros)                  # is one, as is `torch.zeros(3, requires_grad=True)`
self.conv.bias, model.parameters()   # are, unless the code around them may freeze weights
"""

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers, training
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Tensor
from torchlint.syntax import nodes
from torchlint_rules._grad_mode import may_freeze
from torchlint_rules.slips._in_place import Write
from torchlint_rules.slips._weights import WEIGHTS, is_layer_weight, is_of_unknown_owner

_MAKERS = ("Parameter", "requires_grad", "requires_grad_")
_LEAVE_THE_LEAF = names("data detach device dtype item numel shape size")


class LeafMentions:
    """Which functions name a leaf. Most don't, and their writes need no search."""

    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        tree = self._tree = model.tree
        makers = [word for spelling in _MAKERS for word in tree.named(spelling)]
        assignments = filter(None, (tree.enclosing(word, cst.Assign) for word in makers))
        variables = {nodes.last_name(assignment.targets[0].target) or "" for assignment in assignments}
        variables.update(_registered_names(model, "register_parameter"))
        members = (*WEIGHTS, "grad", *training.PARAMETER_ITERATORS)
        mentions = (
            *makers,
            *(word for spelling in variables for word in tree.named(spelling)),
            *(member for spelling in members for member in tree.attributes_named(spelling) if self._goes_on(member)),
        )
        self._functions = set(map(model.scopes.function_around, mentions))

    def are_around(self, node: cst.CSTNode) -> bool:
        return self._model.scopes.function_around(node) in self._functions

    def are_in_callers(self, node: cst.CSTNode) -> bool:
        function = self._model.scopes.function_around(node)
        calls = self._tree.calls_named(function.name.value) if isinstance(function, cst.FunctionDef) else ()
        return any(map(self.are_around, calls))

    def _goes_on(self, member: cst.Attribute) -> bool:
        """Not so in `layer.weight.data` and `next(model.parameters()).device`."""
        call = self._tree.call_of(member)
        user = self._tree.parent((self._tree.call_given(call) or call) if call else member)
        return not isinstance(user, cst.Attribute) or user.attr.value not in _LEAVE_THE_LEAF


def _registered_names(model: SemanticModel, registrar: str) -> set[str]:
    return {nodes.string_value(CallSite(call).value("name", 0)) or "" for call in model.tree.calls_named(registrar)}


def is_trained_leaf(model: SemanticModel, place: Place, write: Write) -> bool:
    node, file = place.node, model.file_of(place.node)
    if isinstance(node, cst.Call):
        is_leaf = _lists_parameters(file, node, write) if place.path else _makes_leaf(file, node, place)
    else:
        is_leaf = isinstance(node, cst.Attribute) and not place.path and _is_weight(file, node, place, write)
    if not is_leaf or _may_be_another_result(model, place) or _is_a_later_item(file, place, write):
        return False
    # Which parameter gets which item of `*values` is not known.
    users = (model.file_of(step.node).tree.parent(step.node) for step in place.trail())
    return not any(isinstance(user, cst.Arg) and user.star for user in users)


def _is_a_later_item(file: SemanticModel, leaf: Place, write: Write) -> bool:
    """As when an item is filled, and then replaced by a parameter. A container's items are followed in no order."""
    is_item = any(step.path for step in leaf.trail())
    return is_item and file.tree.has(write.node) and file.cfg.is_written_before(write.node, leaf.node)


def _makes_leaf(file: SemanticModel, call: cst.Call, place: Place) -> bool:
    is_asked_for = CallSite(call).find("requires_grad") or nodes.last_name(call.func) == "requires_grad_"
    if not is_asked_for and not file.call_to(call, layers.PARAMETERS):
        return False
    made = file.values.of(call, place.frame).only(Tensor)
    if made is None or not made.requires_grad or not (made.is_parameter or made.is_fresh):
        return False
    return nodes.last_name(call.func) == "requires_grad_" or not may_freeze(
        file, file.tree.enclosing(call, cst.ClassDef)
    )


def _lists_parameters(file: SemanticModel, call: cst.Call, write: Write) -> bool:
    """Another model's may be a frozen copy, so they must be its own, or the function must train."""
    if not isinstance(method := call.func, cst.Attribute) or method.attr.value not in training.PARAMETER_ITERATORS:
        return False
    if not file.tree.has(write.node) or may_freeze(file):
        return False
    owner, function = nodes.root_name(method), file.scopes.function_around(call)
    is_own = owner is not None and file.classes.class_of_self(owner) is not None
    return is_own or bool(file.tree.calls_named("backward", function) or file.tree.attributes_named("grad", function))


def _is_weight(file: SemanticModel, node: cst.Attribute, place: Place, write: Write) -> bool:
    if (node.attr.value not in WEIGHTS and not file.classes.own_attribute(node)) or file.bindings(node):
        return False
    if may_freeze(file):
        return False
    tensor = file.values.of(node, place.frame).tensor
    if tensor and tensor.is_parameter:
        return tensor.requires_grad is not False
    if is_layer_weight(file, node):
        return True
    stores = filter(file.scopes.binding_at, file.tree.attributes_named(node.attr.value))
    if node.attr.value in _registered_names(file, "register_buffer") or any(map(file.classes.own_attribute, stores)):
        return False  # The unknown owner may be of a class in this file, which has a weight of its own kind.
    has_method_called = any(isinstance(step, cst.Call) for step in (write.node, *(way.node for way in place.trail())))
    return has_method_called and is_of_unknown_owner(file, node)


def _may_be_another_result(model: SemanticModel, place: Place) -> bool:
    """Whether it comes from a helper that has several `return`s, of which this call may take another."""
    functions = {step.frame.callee.function for step in place.trail() if step.frame}
    return any(len(model.file_of(function).calls.returns(function)) > 1 for function in functions)
