"""Calls of the project's helpers, and the calls that those in other files make in turn.

A helper in this file is checked where it stands, and so is a hard-coded device in any file. That a helper returns a
tensor on the CPU is no fault until a caller mixes it with the model's, so that is checked from the call.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.semantic.infer.values import Instance, Primitive
from torchlint.semantic.resolve.functions import Callee, is_super, named_class
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.semantic.summaries.results import values_named
from torchlint.syntax import nodes
from torchlint_rules.devices._devices import Devices
from torchlint_rules.devices._type_tests import may_be_tensor, ruled_out_as_tensors

_DEEPEST_HELPER = 3
_MOST_CALLS = 200


class InnerCall(NamedTuple):
    call: cst.Call
    frame: Frame


class Helpers:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self.called_by = cache(self._find_callee)
        self.calls_in = cache(self._find_calls)

    def _find_calls(self, function: cst.FunctionDef) -> list[cst.Call]:
        """Those that may run a helper."""
        return list(
            filter(self.may_be_called_by, filter(self.may_be_own, self._model.tree.nodes(cst.Call, function.body)))
        )

    def may_be_own(self, call: cst.Call) -> bool:
        """The cheapest test, which is false for a call of a library's function or of a built-in method."""
        if (name := self._model.names.qualified(call.func)) is not None:
            return IN_FILE in name
        return not self._model.calls.is_built_in_method(call.func) or is_super(getattr(call.func, "value", None))

    def may_be_called_by(self, call: cst.Call) -> bool:
        """A cheap test, which opens no file."""
        model, called = self._model, call.func
        if isinstance(called, cst.Attribute):
            if own := model.classes.own_attribute(called):
                return own[0].defines(own[1])
            if is_super(called.value) or self._model.tree.defines(called.attr.value):
                return called.attr.value not in ("__init__", "forward")
        if type(called) is cst.Name and any(map(self._is_from_a_registry, model.variables.bindings(called))):
            return False
        candidates = model.names.candidates(called)
        is_ours = any(IN_FILE in name if name else isinstance(called, cst.Name) for name in candidates or [None])
        return is_ours and named_class(model, called) is None

    def _is_from_a_registry(self, variable: Binding) -> bool:
        """What an object of another file hands out, or a module holds a list of, is one of many functions or layers."""
        value = variable.value
        if variable.kind is BindingKind.ITERATION and value:
            return any(map(self._model.classes.class_of_self, self._model.tree.nodes(cst.Name, value)))
        owner = value.func.value if type(value) is cst.Call and type(value.func) is cst.Attribute else None
        return owner is not None and self._model.name_elsewhere(owner) is not None

    def _find_callee(self, call: cst.Call) -> Callee | None:
        """The one function, in any file, that a call runs and returns the result of. A `forward` is no helper."""
        model = self._model
        is_inherited = model.classes.own_attribute(call.func) is not None
        if not self.may_be_called_by(call) or (is_inherited and model.fact(call.func, _is_one_function) is False):
            return None
        callee = model.calls.callees(call).only
        return callee if callee and callee.gives_result and not self._model.calls.is_entry(callee.function) else None

    def calls_elsewhere(self, call: cst.Call) -> Iterator[tuple[SemanticModel, InnerCall]]:
        """The calls that a helper in another file makes, each with its file.

        `summaries.effects_of` would work out every call's receiver in every frame, which costs too much to ask of all
        that `forward` calls.
        """
        callee = self.called_by(call)
        if callee and not self._model.tree.has(callee.function):
            inner = islice(self._calls_within(call, None, _DEEPEST_HELPER), _MOST_CALLS)
            yield from ((home, made) for home, made in inner if home is not self._model)

    def _calls_within(
        self, call: cst.Call, caller: Frame | None, depth: int
    ) -> Iterator[tuple[SemanticModel, InnerCall]]:
        callee = self.called_by(call) if depth else None
        frame = self._model.calls.enter(call, callee, caller) if callee else None
        if frame is not None:
            home = self._model.file_of(frame.callee.function)
            for made in home.tree.walk(frame.callee.function.body, cst.Call, nested=False):
                yield home, InnerCall(made, frame)
                yield from home.analysis(Helpers)._calls_within(made, frame, depth - 1)

    def is_guarded(self, inner: InnerCall) -> bool:
        """Whether it, or a call on the way to it, runs only on some devices, or for other callers."""
        calls = (inner.call, *(frame.call for frame in inner.frame.chain()))
        is_for_some_devices = any(self._model.file_of(call).analysis(Devices).is_guarded(call) for call in calls)
        tests = (self._converts_what_is_no_tensor, self._stands_in_for_what_is_given, self._needs_what_is_not_given)
        return is_for_some_devices or any(test(inner) for test in tests)

    def _needs_what_is_not_given(self, inner: InnerCall) -> bool:
        """As under `if weights is not None`, where this caller leaves them at None."""
        home = self._model.file_of(inner.call)
        tests = filter(None, (guard.none_test() for guard in home.guards.around(inner.call)))
        needed = (home.values.of(tested, inner.frame) for tested, is_none in tests if not is_none)
        return any(values.is_just(Primitive.NONE) for values in needed)

    def _stands_in_for_what_is_given(self, inner: InnerCall) -> bool:
        """As under `if mask is None`, where this caller passes one."""
        home, frame = self._model.file_of(inner.call), inner.frame
        tests = filter(None, (guard.none_test() for guard in home.guards.around(inner.call)))
        params = (binding.node for tested, is_none in tests if is_none for binding in home.bindings(tested))
        own = (param for param in params if param in nodes.parameters(frame.callee.function))
        given = filter(
            None, (frame.callee.argument_for(cst.ensure_type(param, cst.Param), frame.call) for param in own)
        )
        return any(Primitive.NONE not in self._model.value_at(Place(value, frame=frame.caller)) for value in given)

    def _converts_what_is_no_tensor(self, inner: InnerCall) -> bool:
        """As under `if isinstance(positions, int)`, where this caller may well pass a tensor."""
        home = self._model.file_of(inner.call)
        subjects = ruled_out_as_tensors(home, inner.call)
        return any(may_be_tensor(home.values.of(subject, inner.frame)) for subject in subjects)


def _is_one_function(home: SemanticModel, name: str) -> bool | None:
    """A property may pick from a table, whose entries would each open a file."""
    values = values_named(home, name)
    return values.only(Callee) is not None if values and not any(values.of_kind(Instance)) else None
