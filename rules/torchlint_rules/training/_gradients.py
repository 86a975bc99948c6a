"""Which values carry an autograd graph, and where that graph goes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import IntEnum, auto

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers, training
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.values import Confidence, Instance, Primitive
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.training._actions import Act, Action
from torchlint_rules.training._holders import Holders

_MOST_SOURCES = 100
_GATHERERS = ("builtins.sum", "builtins.list", "builtins.tuple", "builtins.abs")


class Provenance(IntEnum):
    """What is known of the graph behind a value."""

    NONE = auto()
    CALLABLE = auto()
    """It comes from a callable that was passed in, which may be a model."""
    OUTPUT = auto()
    LOSS = auto()


class Gradients:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def operands(self, node: cst.CSTNode) -> list[cst.BaseExpression]:
        """The parts of an expression whose graph its value keeps."""
        match node:
            case cst.BinaryOperation():
                return [node.left, node.right]
            case cst.UnaryOperation(operator=cst.Minus() | cst.Plus()):
                return [node.expression]
            case cst.Subscript():
                return [node.value]
            case cst.IfExp():
                return [node.body, node.orelse]
            case cst.Tuple() | cst.List() | cst.Dict():
                return [element.value for element in node.elements]
            case cst.ListComp() | cst.GeneratorExp():
                return [node.elt]
            case cst.Call():
                return self._call_operands(node)
        return []

    def consumer(self, node: cst.BaseExpression) -> cst.BaseExpression | None:
        """The expression of which `node` is such an operand."""
        method = self._tree.method_call_on(node)
        outer = method[1] if method else self._tree.parent(node)
        if isinstance(outer, cst.Arg | cst.BaseElement | cst.BaseDictElement):
            outer = self._tree.parent(outer)
        return outer if isinstance(outer, cst.BaseExpression) and node in self.operands(outer) else None

    def source(self, node: cst.BaseExpression) -> Provenance:
        """The surest sign, in what `node` is computed from, that it has a graph."""
        best = Provenance.NONE
        seen = {id(node)}
        pending = [node]
        while pending and len(seen) < _MOST_SOURCES and best is not Provenance.LOSS:
            current = pending.pop()
            if not self.is_off_at(current):
                best = max(best, self._own_source(current))
                fresh = [each for each in self._inputs(current) if id(each) not in seen]
                seen.update(map(id, fresh))
                pending += fresh
        return best

    def may_have_graph(self, node: cst.BaseExpression) -> bool:
        return self._model.values.of(node).is_tensor(Confidence.LIKELY) or self.source(node) > Provenance.NONE

    def type_tests_around(self, node: cst.CSTNode, variable: cst.BaseExpression) -> list[bool]:
        """For each test of the variable's type that guards `node`, whether it says that this is a tensor."""
        found = []
        for test, holds in self._model.guards.around(node):
            site = self._model.call_to(test, ("builtins.isinstance", "torch.is_tensor"))
            if site and self._model.analysis(_actions.Training).are_same(site.value(None, 0), variable):
                types = site.value(None, 1)
                words = {name.value for name in self._tree.walk(types, cst.Name)} if types else {"Tensor"}
                if "Tensor" in words or holds:
                    found.append(holds and "Tensor" in words)
        return found

    def is_scalar(self, node: cst.BaseExpression) -> bool:
        """Whether it is surely of zero dimensions, as a reduced loss is."""
        return all(map(self._is_reduced, self._model.origins(node, through_attributes=False)))

    def items(self, node: cst.BaseExpression) -> list[cst.BaseExpression] | None:
        """What a list or tuple is filled with. None if `node` may be something else."""
        found: list[cst.BaseExpression] = []
        for origin in self._model.origins(node, through_attributes=False):
            if not isinstance(origin, cst.List | cst.Tuple | cst.ListComp):
                return None
            found += self.operands(origin)
        return found + [item for binding in self._model.bindings(node) for item in self._collected(binding)]

    def losses(self, backward: Action, *, guessing: bool = True) -> list[Binding]:
        """The variables that hold the loss of a backward pass, or a term of it.

        Without `guessing`, a term counts only if nothing else can have given the loss its graph.
        """
        found: dict[Binding, None] = {}
        pending = [backward.subject]
        while pending and len(found) < _MOST_SOURCES:
            node = pending.pop()
            if isinstance(node, cst.Name | cst.Attribute):
                for binding in self._model.variables.bindings(node):
                    if binding not in found:
                        found[binding] = None
                        pending += self._with_graph(self._assigned(binding), guessing)
            else:
                pending += self._with_graph(_terms(node), guessing)
        return list(found)

    def onward(
        self, start: cst.BaseExpression, stop: Callable[[cst.BaseExpression], bool] = lambda _: False
    ) -> Iterator[cst.BaseExpression]:
        """`start` and the expressions that keep its graph. Nothing is computed from those that `stop` accepts."""
        return self._model.analysis(Holders).of(start, lambda node: () if stop(node) else self._next(node))

    def backward_of(self, node: cst.BaseExpression) -> Action | None:
        """The backward pass that starts from `node`."""
        actions = (
            self._model.analysis(_actions.Training).beside(node, act) for act in (Act.BACKWARD, Act.DIFFERENTIATE)
        )
        return next((each for found in actions for each in found if each.subject is node), None)

    def is_backpropagated(self, node: cst.BaseExpression) -> bool:
        return any(map(self.backward_of, self.onward(node)))

    def is_target(self, node: cst.BaseExpression) -> bool:
        """Whether a prediction is compared with it, which needs no gradient."""
        parent, call = self._tree.parent(node), self._tree.call_given(node)
        if isinstance(parent, cst.BinaryOperation) and isinstance(parent.operator, cst.Subtract):
            return self.source(parent.right if node is parent.left else parent.left) > Provenance.NONE
        is_loss = call is not None and self._source_of_call(call) in (Provenance.LOSS, Provenance.CALLABLE)
        return is_loss and call is not None and node is not CallSite(call).value("input", 0)

    def is_off_at(self, node: cst.CSTNode) -> bool:
        """Whether `node` runs under `no_grad` or its kin."""
        for outer in self._tree.ancestors(node):
            if isinstance(outer, cst.With) and any(self.turns_off(item.item) for item in outer.items):
                return True
            if isinstance(outer, cst.FunctionDef):
                return any(self.turns_off(each.decorator) for each in outer.decorators)
        return False

    def turns_off(self, node: cst.BaseExpression) -> bool:
        if switch := self._model.call_to(node, "torch.set_grad_enabled"):
            return nodes.literal(switch.value("mode", 0)) is False
        return self._model.names.refers_to(node.func if isinstance(node, cst.Call) else node, *training.NO_GRAD)

    def _call_operands(self, call: cst.Call) -> list[cst.BaseExpression]:
        name = self._model.names.qualified(call.func) or ""
        given = [argument.value for argument in call.args]
        if name in _GATHERERS or name in training.LOSS_FUNCTIONS:
            return given
        if name.startswith("torch."):
            return given if name.rpartition(".")[2] in training.DIFFERENTIABLE else []
        if isinstance(call.func, cst.Attribute) and not name and call.func.attr.value in training.DIFFERENTIABLE:
            is_rearranged = call.func.attr.value in training.REARRANGEMENTS or call.func.attr.value.endswith("_as")
            return [call.func.value] if is_rearranged else [call.func.value, *given]
        return []

    def _own_source(self, node: cst.BaseExpression) -> Provenance:
        if isinstance(node, cst.Call):
            return self._source_of_call(node)
        binding = self._model.variables.only_binding(node)
        weight = self._model.values.of(node).tensor if binding and binding.kind is BindingKind.ITERATION else None
        return Provenance.OUTPUT if weight and weight.is_parameter else Provenance.NONE

    def _source_of_call(self, call: cst.Call) -> Provenance:
        if self._model.names.qualified(call.func) in training.LOSS_FUNCTIONS:
            return Provenance.LOSS
        callees = self._model.values.of(call.func)
        if callees.is_module:
            is_loss = all(each.name in layers.LOSS_LAYERS for each in callees.of_kind(Instance))
            return Provenance.LOSS if is_loss else Provenance.OUTPUT
        origins = self._model.bindings(call.func)
        if not origins or self._model.calls.local_target(call.func) or self._model.names.qualified(call.func):
            return Provenance.NONE
        # A layer takes a tensor. What is called with numbers alone is a table or the like.
        if call.args and all(self._model.values.of(each.value).is_just(Primitive.NUMBER) for each in call.args):
            return Provenance.NONE
        own = self._model.classes.own_attribute(call.func)
        is_layer = (own and own[0].is_module) or self._model.analysis(_actions.Training).is_used_as_module(call.func)
        return Provenance.OUTPUT if is_layer else Provenance.CALLABLE

    def _inputs(self, node: cst.BaseExpression) -> list[cst.BaseExpression]:
        if isinstance(node, cst.Name | cst.Attribute):
            bindings = self._model.variables.bindings(node)
            return [each for binding in bindings for each in (*self._assigned(binding), *self._collected(binding))]
        callee = self._model.calls.local_target(node.func) if isinstance(node, cst.Call) else None
        if callee and not self._model.calls.is_entry(callee.function):
            return list(filter(None, self._model.calls.returns(callee.function)))
        return self.operands(node)

    def _assigned(self, binding: Binding) -> list[cst.BaseExpression]:
        if binding.kind is BindingKind.AUGMENTED and binding.value and isinstance(binding.node, cst.BaseExpression):
            return [binding.node, binding.value]
        return [binding.assigned] if binding.assigned else []

    def _collected(self, binding: Binding) -> list[cst.BaseExpression]:
        uses = self._model.variables.uses(binding) if isinstance(binding.assigned, cst.List) else ()
        methods = filter(None, map(self._tree.method_call_on, uses))
        return [call.args[0].value for name, call in methods if name in training.COLLECTORS and call.args]

    def _with_graph(self, operands: list[cst.BaseExpression], guessing: bool) -> list[cst.BaseExpression]:
        """Of the operands of something that has a graph, those that have one too."""
        candidates = [each for each in operands if not self._model.values.of(each).is_just(Primitive.NUMBER)]
        if len(candidates) < 2:
            return candidates
        return [each for each in candidates if guessing and self.source(each) > Provenance.NONE]

    def _is_reduced(self, node: cst.BaseExpression) -> bool:
        if isinstance(node, cst.BinaryOperation | cst.UnaryOperation):
            operands = (
                each for each in self.operands(node) if not self._model.values.of(each).is_just(Primitive.NUMBER)
            )
            return all(isinstance(each, cst.Call) and self._is_reduced(each) for each in operands)
        if not isinstance(node, cst.Call):
            return False
        if self._source_of_call(node) is Provenance.LOSS:
            makers = [each.creation for each in self._model.values.of(node.func).of_kind(Instance)] or [node]
            return all(each and CallSite(each).omits("reduction") for each in makers)
        return nodes.last_name(node.func) in training.REDUCTIONS and len(self.operands(node)) == 1

    def _next(self, node: cst.BaseExpression) -> list[cst.BaseExpression]:
        holders = self._model.analysis(Holders)
        parent = self._tree.parent(node)
        if isinstance(parent, cst.AugAssign):
            binding = self._model.scopes.binding_at(parent.target)
            return holders.reads(binding) if binding else []
        if isinstance(parent, cst.Return) and (function := self._model.scopes.function_around(node)):
            return [call for call, _ in self._model.calls.callers(function)]
        if isinstance(parent, cst.Assign) and isinstance(targets := parent.targets[0].target, cst.Tuple | cst.List):
            bindings = (self._model.scopes.binding_at(element.value) for element in targets.elements)
            return [read for binding in bindings if binding for read in holders.reads(binding)]
        if call := self._tree.call_given(node):
            if isinstance(call.func, cst.Attribute) and call.func.attr.value in training.COLLECTORS:
                return [read for binding in self._model.bindings(call.func.value) for read in holders.reads(binding)]
            if self._source_of_call(call) > Provenance.NONE:
                return [call]
        return list(filter(None, [self.consumer(node)]))


def _terms(loss: cst.BaseExpression) -> list[cst.BaseExpression]:
    match loss:
        case cst.BinaryOperation(operator=cst.Divide()):
            return [loss.left]
        case cst.BinaryOperation():
            return [loss.left, loss.right]
        case cst.UnaryOperation():
            return [loss.expression]
        case cst.Call(func=cst.Attribute(value=losses, attr=cst.Name(value="mean" | "sum")), args=[]):
            return [losses]
    return []


from torchlint_rules.training import _actions  # noqa: E402  CYCLE
