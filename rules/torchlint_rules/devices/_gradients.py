"""Whether a tensor surely requires a gradient where it is read.

    self.proj(x).relu().cpu()    # does, where gradients are on
    self.proj(x).argmax()        # doesn't

This is a must analysis, within one function.
"""

from functools import cache

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import dtypes, layers
from torchlint.knowledge.tables import names
from torchlint.syntax import nodes
from torchlint_rules._grad_mode import is_in_training, may_be_off_at, may_freeze
from torchlint_rules.devices._layers import is_weighted_layer

_KEEP_THE_GRAPH = dtypes.DIFFERENTIABLE | names("cpu cuda float double")
_COMPARE_OR_ROUND = (cst.FloorDivide, cst.BitAnd, cst.BitOr, cst.BitXor)


class Gradients:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._has_graph = cache(self._find_graph)
        self._entered: set[cst.CSTNode] = set()

    def are_required_by(self, tensor: cst.BaseExpression) -> bool:
        return self.are_on_at(tensor) and self._has_graph(tensor)

    def are_on_at(self, node: cst.CSTNode) -> bool:
        """A function's callers may switch them off, so it has to be one that trains."""
        if may_be_off_at(self._model, node):
            return False
        function = self._model.scopes.function_around(node)
        if function is None or is_in_training(self._model, node):
            return True
        method = self._model.classes.module_method_around(node)
        is_conditional = any(self._tree.named("training", guard.test) for guard in self._model.guards.around(node))
        return method is not None and method.name == "forward" and not is_conditional

    def _find_graph(self, node: cst.BaseExpression) -> bool:
        if node in self._entered or may_be_off_at(self._model, node):
            return False
        self._entered.add(node)
        match node:
            case cst.Name():
                bindings = self._model.variables.bindings(node)
                if len(bindings) == 1 and any(map(self._is_backpropagated, self._model.variables.uses(bindings[0]))):
                    return True
                values = [binding.assigned for binding in bindings]
                return bool(values) and all(value and self._has_graph(value) for value in values)
            case cst.BinaryOperation() if not isinstance(node.operator, _COMPARE_OR_ROUND):
                return self._has_graph(node.left) or self._has_graph(node.right)
            case cst.UnaryOperation(operator=cst.Minus()):
                return self._has_graph(node.expression)
            case cst.Subscript():
                return self._model.values.of(node.value).is_tensor() and self._has_graph(node.value)
            case cst.Call():
                return self._gives_graph(node)
        return self._is_a_trained_leaf(node)

    def _gives_graph(self, call: cst.Call) -> bool:
        model, name = self._model, nodes.last_name(call.func)
        qualified = model.names.qualified(call.func) or ""
        if name in _KEEP_THE_GRAPH and isinstance(call.func, cst.Attribute) and not qualified:
            return self._has_graph(call.func.value)
        if qualified.startswith("torch.") and call.args and (name in _KEEP_THE_GRAPH or qualified.endswith("_loss")):
            return self._has_graph(call.args[0].value)
        if qualified.startswith("torch.") and qualified not in layers.PARAMETERS:
            return self._is_a_trained_leaf(call)
        is_one_tensor = model.values.of(call).is_tensor()
        return is_one_tensor and is_weighted_layer(model, call.func) and not may_freeze(self._model)

    def _is_a_trained_leaf(self, node: cst.BaseExpression) -> bool:
        values = self._model.values.of(node)
        tensor = values.tensor
        if tensor is None or not values.is_tensor():
            return False
        if tensor.is_parameter:
            return tensor.requires_grad is not False and not may_freeze(self._model)
        return bool(tensor.requires_grad)

    def _is_backpropagated(self, read: cst.BaseExpression) -> bool:
        method = self._tree.method_call_on(read)
        return method is not None and method[0] == "backward"
