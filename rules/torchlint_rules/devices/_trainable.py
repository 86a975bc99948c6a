"""Plain attributes that require a gradient, and so were meant to be parameters."""

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import layers, tensors
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.index.writes import Key, KeyKind
from torchlint.semantic.infer.devices import factory_call
from torchlint.semantic.infer.operations import function_application
from torchlint.syntax import nodes
from torchlint_rules.devices._helpers import Helpers
from torchlint_rules.devices._stored import Stored, StoredTensors

_LOSE_THE_GRAPH = names("detach data item numpy tolist shape size")
_MANAGE_GRADIENTS = names("append extend checkpoint grad backward apply register_parameter Parameter")
_COPY_INTO_PARAMETERS = names("ParameterList ParameterDict", "torch.nn.")
"""These wrap a plain tensor in a new parameter, which gets none of its gradient."""


class TrainableTensors:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._attributes = model.analysis(StoredTensors)

    def never_trains(self, stored: Stored) -> bool:
        attributes = self._attributes
        if not attributes.initialises(stored.method) or not self._may_require_grad(stored):
            return False
        return self._is_meant_to_train(stored) and not (
            attributes.is_registered(stored) or attributes.is_replaced(stored)
        )

    def _may_require_grad(self, stored: Stored) -> bool:
        """A cheap test: this file, or the one whose helper makes the value, has to ask for a gradient."""
        value = stored.value
        callee = self._model.analysis(Helpers).called_by(value) if isinstance(value, cst.Call) else None
        trees = (self._tree, self._model.file_of(callee.function).tree) if callee else (self._tree,)
        return any(tree.mentions(word) for tree in trees for word in ("requires_grad", "requires_grad_"))

    def _is_meant_to_train(self, stored: Stored) -> bool:
        """Whether it requires a gradient, and no code in this file takes care of that gradient by hand."""
        tensor = self._model.values.of_binding(stored.binding).tensor
        if tensor is None or tensor.is_parameter or any(map(self._is_parameter, self._attributes.later_stores(stored))):
            return False
        reads = [read for read in self._tree.attributes_named(stored.name) if not self._model.scopes.binding_at(read)]
        path = tuple(Key(KeyKind.ITEM, index) for index in stored.binding.path)
        sources = self._model.flow.sources(Place(stored.value, path), fields=False)
        is_new = tensor.is_fresh or all(
            self._model.file_of(made.node).call_to(made.node, tensors.FACTORIES) for made in sources
        )
        is_marked = all(self._is_told_to_require_grad(Place(made.node, made.path, made.frame)) for made in sources)
        is_marked = is_marked or (is_new and any(self._is_switched_on(read, stored) for read in reads))
        return is_marked and not any(map(self._is_managed, reads))

    def _is_told_to_require_grad(self, start: Place) -> bool:
        """Whether it is a new tensor that is told to require a gradient, or a conversion or multiple of one."""
        search = self._model.flow.backward(start, fields=False)
        for place in search:
            model, node = self._model.file_of(place.node), place.node
            name = nodes.last_name(node.func) if isinstance(node, cst.Call) else None
            if place.path:
                continue
            if model.classes.own_attribute(node):  # It is reported there.
                search.prune()
            elif isinstance(node, cst.BinaryOperation):
                search.add(place.then(node.left))
                search.add(place.then(node.right))
            elif isinstance(node, cst.Call) and (factory_call(model, node) or name in ("Variable", "requires_grad_")):
                tensor = model.values.of(node, place.frame).tensor
                if tensor and tensor.requires_grad and not self._is_of_a_parameter(model, node):
                    return True
            elif isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and name not in _LOSE_THE_GRAPH:
                search.add(place.then(node.func.value))
        return False

    def _is_of_a_parameter(self, model: SemanticModel, call: cst.Call) -> bool:
        receiver = model.values.of(call.func.value).tensor if isinstance(call.func, cst.Attribute) else None
        return receiver is not None and receiver.is_parameter

    def _is_parameter(self, store: Binding) -> bool:
        return self._model.call_to(store.value, layers.PARAMETERS) is not None

    def _is_switched_on(self, read: cst.Attribute, stored: Stored) -> bool:
        if not self._tree.is_inside(read, stored.method.node):
            return False
        flag, statement = nodes.last_name(self._tree.parent(read)), self._tree.statement_of(read)
        match statement:
            case cst.Assign(value=value) if flag == "requires_grad":
                return nodes.literal(value) is True
            case cst.Expr(value=cst.Call() as call) if flag == "requires_grad_":
                return _switches_on(CallSite(call))
        return False

    def _is_managed(self, read: cst.Attribute) -> bool:
        """Whether it goes to an optimizer or to autograd, its gradient is read, or it is filled by hand."""
        parent = self._tree.parent(read)
        holder = self._tree.parent(parent) if parent else None
        if isinstance(parent, cst.BaseElement | cst.DictElement):
            call = self._tree.enclosing(read, cst.Call)
            if self._model.call_to(call, _COPY_INTO_PARAMETERS):
                return False
            return call is None or function_application(self._model, call) is None
        if isinstance(parent, cst.Subscript) and isinstance(holder, cst.AssignTarget):
            return True
        if isinstance(holder, cst.Call) and isinstance(parent, cst.Arg):
            return nodes.last_name(holder.func) in _MANAGE_GRADIENTS
        return isinstance(parent, cst.Yield) or nodes.last_name(parent) in ("grad", "register_hook")


def _switches_on(site: CallSite) -> bool:
    """For a call to `requires_grad_`."""
    return not site.node.args or nodes.literal(site.node.args[0].value) is True
