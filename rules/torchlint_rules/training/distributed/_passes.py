"""The calls that a loss is computed by."""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import distributed, training
from torchlint.semantic.dataflow.search import Place
from torchlint_rules.training._actions import Action
from torchlint_rules.training._autograd import Autograd
from torchlint_rules.training._objects import beside, module_called
from torchlint_rules.training.distributed._wrappings import Wrapping, Wrappings

_WITHOUT_GRAPH = ("data", "device", "dtype", "grad", "shape")


class Passes:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._autograd = model.analysis(Autograd)
        self._calls: dict[Action, list[Place]] = {}

    def calls_behind(self, backward: Action) -> list[Place]:
        """The calls whose result may be a part of its loss, down to the first layer. No module is entered."""
        if backward not in self._calls:
            start = beside(backward.subject, backward.subject.node)
            search = self._model.flow.backward(
                start, through=self._earlier, skip=self._is_left_out, fields=False, into_containers=True
            )
            found = {(place.node, place.frame): place for place in search if isinstance(place.node, cst.Call)}
            self._calls[backward] = list(found.values())
        return self._calls[backward]

    def through_wrappers(self, backward: Action) -> Iterator[tuple[Place, Wrapping]]:
        """Those of them that call a wrapper."""
        for place in self.calls_behind(backward):
            call = cst.ensure_type(place.node, cst.Call)
            if may_run_a_model(self._model, call):
                stack = self._model.analysis(Wrappings).stack_at(beside(place, module_called(call)))
                yield from ((place, wrapping) for wrapping in stack.wrappings)

    def _earlier(self, place: Place) -> list[Place]:
        node = place.node
        if isinstance(node, cst.Attribute) and node.attr.value not in _WITHOUT_GRAPH:
            return [beside(place, node.value)]
        if isinstance(node, cst.Call) and _may_keep_the_graph(self._model.file_of(node), node):
            return [beside(place, argument.value) for argument in node.args]
        return [*self._autograd.operands(place), *self._autograd.added_in_place(place)]

    def _is_left_out(self, place: Place) -> bool:
        return self._autograd.is_in_entered_module(place) or self._autograd.is_off_at(place.node)


def may_run_a_model(model: SemanticModel, call: cst.Call) -> bool:
    """Whether it calls neither a named function, nor a method that every module or tensor has."""
    if model.file_of(call).names.qualified(call.func):
        return False
    callee = module_called(call)
    method = callee.attr.value if isinstance(callee, cst.Attribute) else None
    return method not in distributed.MODULE_MEMBERS and method not in training.DIFFERENTIABLE


def _may_keep_the_graph(home: SemanticModel, call: cst.Call) -> bool:
    """A loss or a layer, whose inside is not looked at."""
    if not may_run_a_model(home, call):
        return False
    callees = home.calls.callees(call)
    return not callees.is_complete or any(home.calls.is_entry(callee.function) for callee in callees.all)
