"""Where Python reads the contents of a tensor, as opposed to its shape or dtype.

    peak = x.max().item()    # a *conversion*, of a tensor that depends on the input
    if peak > 1: ...         # a test of a *scalar*: a Python value that was computed from a conversion

Both are found by searching backwards, through value flow and through computations. These are may analyses, and what a
search doesn't reach depends on nothing. `is_tensor` is a must analysis.
"""

from collections.abc import Hashable, Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import tensors
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import Result
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.index.writes import key_read_by
from torchlint.semantic.infer.fixpoint import Fixpoint, Lattice
from torchlint.semantic.infer.values import AbstractValue, Confidence, Instance, Primitive
from torchlint.syntax import nodes
from torchlint_rules.capture._captured import Recording
from torchlint_rules.capture._computations import operands, runs_a_module, runs_only_helpers
from torchlint_rules.capture._frames import is_in_call_of

_METHODS = names("item tolist numpy")
_SEQUENCES = (".tolist()", ".numpy()")
_NUMBERS = names("int float bool", "builtins.")
_ARRAYS = names("array asarray", "numpy.")
_TESTS = names("equal allclose is_nonzero")
_ON_NUMBERS = _NUMBERS | names("abs min max round sum any all", "builtins.")
_REDUCTIONS = {name for name, operation in tensors.OPERATIONS.items() if operation.result is Result.REDUCED} | {"norm"}
_TAKE_NO_CONTENTS = names("to type_as expand_as view_as reshape_as")
_TYPE_TESTS = ("builtins.isinstance", "torch.is_tensor")
_PLAIN_TYPES = _NUMBERS | names("list tuple dict str", "builtins.")
_FLAGS = Lattice(False, False)


class Dependence(IntEnum):
    """What decides a tensor's contents."""

    NONE = 0
    """It is no tensor, or nothing is known."""
    MODEL = 1
    """Weights, buffers and constants, which are the same for every input."""
    INPUT = 2


class Conversion(NamedTuple):
    name: str
    """As in `.item()` or `int()`."""
    dependence: Dependence


Readings = dict[cst.BaseExpression, Dependence]
"""The expressions, in any file, at which the contents of a tensor are read."""
_Finding = Dependence | Place


class Contents:
    """For the code of one recording."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._model = recording.model
        self._flow = recording.model.flow
        self._fixpoint = Fixpoint()
        self._dependences: dict[Hashable, Dependence] = {}
        self._readings: dict[Hashable, Readings] = {}

    def of_tensor(self, place: Place) -> Dependence:
        return self.dependence(place) if self.is_tensor(place) else Dependence.NONE

    def of_test(self, test: cst.BaseExpression) -> Dependence:
        return _most(self.readings(test).values())

    def readings(self, test: cst.BaseExpression) -> Readings:
        """What asking for the truth of an expression reads."""
        start = Place(test)
        if dependence := self._of_truth(start):
            origins = (place for place in self._flow.sources(start, fields=False) if self.is_tensor(place))
            return dict.fromkeys([place.node for place in origins] or [test], dependence)
        return self._scalar_readings(start)

    def conversion(self, place: Place) -> Conversion | None:
        """A call as something that turns a tensor into a Python number, a list or an array."""
        call = cst.ensure_type(place.node, cst.Call)
        dependence, name = Dependence.NONE, self._home(place).names.qualified(call.func) or ""
        if isinstance(call.func, cst.Attribute) and call.func.attr.value in _METHODS and not name:
            name, dependence = f".{call.func.attr.value}", self.dependence(place.then(call.func.value, ()))
        elif name in _NUMBERS or name in _ARRAYS or name == "builtins.range" or name.startswith("math."):
            name = nodes.dotted(call.func) or name
            dependence = _most(map(self.of_tensor, _arguments(place)))
        return Conversion(f"{name}()", dependence) if dependence else None

    def is_tensor(self, place: Place) -> bool:
        if isinstance(place.node, cst.Name) and is_known_not_to_be_a_tensor(self._home(place), place.node):
            return False
        value = self._value(place)
        if value.is_tensor() or not _may_be_tensor(value):
            return value.is_tensor()
        return self._fixpoint.solve(_key(place), lambda: self._acts_as_tensor(place), _FLAGS)

    def _home(self, place: Place) -> SemanticModel:
        return self._model.file_of(place.node)

    def _value(self, place: Place) -> AbstractValue:
        return self._home(place).values.of(place.node, place.frame)

    def _of_truth(self, place: Place) -> Dependence:
        """An argument that is tested bare is a flag or a list, whatever its annotation says."""
        binding = self._home(place).variables.only_binding(place.node)
        is_flag = binding and self._recording.is_input(binding) and binding not in self._recording.example
        return Dependence.NONE if is_flag else self.of_tensor(place)

    def _acts_as_tensor(self, place: Place) -> bool:
        node = place.node
        match node:
            case cst.Call(func=cst.Attribute(value=receiver, attr=name)) if name.value in tensors.OPERATIONS:
                if self._value(place).is_tensor(Confidence.LIKELY) or self.is_tensor(place.then(receiver)):
                    return True
                return name.value in _REDUCTIONS and bool(self.dependence(place.then(receiver)))
            case cst.Call() if self._home(place).call_to(node, "builtins.abs"):
                return any(map(self.is_tensor, _arguments(place)))
            case cst.Subscript():
                owner = place.then(node.value)
                if self.is_tensor(owner) or (len(node.slice) > 1 and self.dependence(owner)):
                    return True
            case _ if parts := operands(node):
                return any(self.is_tensor(place.then(part)) for part in parts)
        search = self._flow.backward(Place(node, frame=place.frame), fields=False)
        if any(runs_a_module(self._home(earlier), earlier.node) for earlier in search):
            return False
        sources = [source.place for source in search.sources]
        is_known = search.is_complete and bool(sources)
        return is_known and all(self._is_given_tensors(at) if at.node is node else self.is_tensor(at) for at in sources)

    def _is_given_tensors(self, place: Place) -> bool:
        """For a read of a parameter."""
        for binding in self._home(place).variables.bindings(place.node) if isinstance(place.node, cst.Name) else ():
            if binding in self._recording.example:
                return self._recording.example[binding].is_tensor()
            if self._recording.is_input(binding):
                return False
        given = list(self._recording.arguments(place))
        return bool(given) and all(map(self.is_tensor, given))

    def dependence(self, start: Place) -> Dependence:
        """Of an expression that may be a tensor: the most that any of what it is made from has."""
        found = Dependence.NONE
        search = self._flow.backward(Place(start.node, frame=start.frame), fields=False)
        visited = []
        for place in search:
            visited.append(place)
            value = self._value(place)
            if place.path and value.is_tensor(Confidence.LIKELY):
                findings: Iterable[_Finding] = [place.then(place.node, ())]
                search.prune()
            elif not place.path and (_key(place) in self._dependences or not _may_be_tensor(value.flattened())):
                findings = [self._dependences.get(_key(place), Dependence.NONE)]
                search.prune()
            else:
                findings = self._made_from(place, value.flattened())
                if runs_a_module(self._home(place), place.node):
                    search.prune()
            for finding in findings:
                if isinstance(finding, Place):
                    search.add(finding)
                else:
                    found = max(found, finding)
            if found is Dependence.INPUT:
                # All that lies between is made from the input too.
                self._dependences.update((_key(step), found) for step in place.trail() if not step.path)
                break
        if found is Dependence.NONE and search.is_complete:
            self._dependences.update((_key(place), found) for place in visited if not place.path)
        self._dependences[_key(start)] = found
        return found

    def _made_from(self, place: Place, value: AbstractValue) -> Iterator[_Finding]:
        """The steps that value flow doesn't take by itself."""
        node, home = place.node, self._home(place)
        parts: Iterable[cst.BaseExpression] = operands(node)
        match node:
            case cst.Name() | cst.Attribute():
                yield from self._bound_to(place, node)
                if isinstance(node, cst.Attribute) and value.tensor:
                    is_field = any(home.values.of(node.value, place.frame).of_kind(Instance))
                    yield Dependence.MODEL if is_field else Dependence.NONE
            case _ if not _may_be_tensor(value):
                return
            case cst.Subscript() if key_read_by(node) is None:
                parts = [node.value]
            case cst.Call() if not runs_only_helpers(home, node):
                yield from self._given_to(place, node)
            case cst.List() | cst.Tuple() if not place.path:
                parts = (element.value for element in node.elements)
            case cst.ListComp() | cst.GeneratorExp() if not place.path:
                parts = [node.elt]
        yield from (place.then(part, ()) for part in parts)

    def _bound_to(self, place: Place, variable: cst.Name | cst.Attribute) -> Iterator[_Finding]:
        home = self._home(place)
        for binding in home.variables.bindings(variable):
            if self._recording.is_input(binding) and not is_in_call_of(place, binding):
                yield Dependence.INPUT
        yield from self._recording.arguments(place)
        yield from self._augmented(place)

    def _augmented(self, place: Place) -> Iterator[Place]:
        """For a variable that `+=` or the like has set: both operands."""
        node = place.node
        for binding in self._home(place).variables.bindings(node) if isinstance(node, cst.Name | cst.Attribute) else ():
            if binding.kind is BindingKind.AUGMENTED and binding.value and isinstance(binding.node, cst.BaseExpression):
                yield from (place.then(binding.node, ()), place.then(binding.value, ()))

    def _given_to(self, place: Place, call: cst.Call) -> Iterator[_Finding]:
        name, last = self._home(place).names.qualified(call.func) or "", nodes.last_name(call.func) or ""
        size = tensors.FACTORIES.get(name) or tensors.NEW_FACTORIES.get(last)
        if name.startswith("torch.rand") and self._recording.has(call):
            yield Dependence.INPUT
        elif last in tensors.LIKE_FACTORIES or (size and size not in (tensors.Size.DATA, tensors.Size.LEGACY)):
            yield Dependence.MODEL
        elif not name.startswith(("numpy.", "scipy.", "builtins.getattr")):
            if isinstance(call.func, cst.Attribute) and not name and not size:
                yield place.then(call.func.value, ())
            if last not in _TAKE_NO_CONTENTS:
                yield from _arguments(place)

    def _scalar_readings(self, start: Place) -> Readings:
        """The conversions and tests of tensors from which a Python value was computed."""
        if _key(start) in self._readings:
            return self._readings[_key(start)]
        found: Readings = {}
        search = self._flow.backward(start, fields=False, skip=self._runs_beforehand)
        visited = []
        for place in search:
            visited.append(place)
            if not place.path and _key(place) in self._readings:
                found |= self._readings[_key(place)]
                search.prune()
                continue
            if self._value(place).is_tensor(Confidence.LIKELY) or runs_a_module(self._home(place), place.node):
                search.prune()
                continue
            for finding in self._computed_from(place):
                if isinstance(finding, Place):
                    search.add(finding)
                elif finding:
                    found[place.node] = max(finding, found.get(place.node, finding))
        if not found and search.is_complete:
            self._readings.update((_key(place), found) for place in visited if not place.path)
        self._readings[_key(start)] = found
        return found

    def _runs_beforehand(self, place: Place) -> bool:
        return place.frame is None and not self._recording.has(place.node)

    def _computed_from(self, place: Place) -> Iterator[_Finding]:
        node = place.node
        yield from self._recording.arguments(place)
        if place.path:
            conversion = self.conversion(place) if isinstance(node, cst.Call) else None
            yield conversion.dependence if conversion and conversion.name in _SEQUENCES else Dependence.NONE
            return
        match node:
            case cst.Call():
                yield from self._read_by(place, node)
            case cst.Comparison(comparisons=[link]) if isinstance(link.operator, cst.In | cst.NotIn):
                if not self._value(place.then(node.left)).is_just(Primitive.STRING):
                    yield from (self.of_tensor(place.then(link.comparator)), place.then(node.left))
            case cst.BooleanOperation(left=tested) | cst.UnaryOperation(operator=cst.Not(), expression=tested):
                yield from (self._of_truth(place.then(tested)), place.then(tested))
            case _:
                yield from map(place.then, operands(node))
                yield from self._augmented(place)

    def _read_by(self, place: Place, call: cst.Call) -> Iterator[_Finding]:
        name = self._home(place).names.qualified(call.func) or ""
        given = _arguments(place)
        if (conversion := self.conversion(place)) and conversion.name not in _SEQUENCES:
            yield conversion.dependence
        elif isinstance(call.func, cst.Attribute) and call.func.attr.value in _TESTS and not name:
            yield from map(self.of_tensor, (place.then(call.func.value), *given))
        elif name.startswith("torch.") and name.removeprefix("torch.") in _TESTS:
            yield from map(self.dependence, given)
        elif name in ("builtins.any", "builtins.all") and given:
            items = given[0].node
            item = place.then(items.elt if isinstance(items, cst.GeneratorExp | cst.ListComp) else items)
            yield from (self._of_truth(item), item)
        elif name in _ON_NUMBERS:
            yield from given


def is_known_not_to_be_a_tensor(model: SemanticModel, node: cst.BaseExpression) -> bool:
    """Whether it is under the likes of `if not isinstance(node, torch.Tensor)` or `if isinstance(node, list)`."""
    for condition in model.guards.around(node):
        test = model.call_to(condition.test, _TYPE_TESTS)
        given = [argument.value for argument in test.node.args] if test else []
        if given and model.tree.text(given[0]) == model.tree.text(node):
            types = [name for kinds in given[1:] for name in model.tree.walk(kinds, cst.Name)]
            if not condition.holds and (not types or any(name.value == "Tensor" for name in types)):
                return True
            if condition.holds and types and all(model.names.refers_to(name, *_PLAIN_TYPES) for name in types):
                return True
    return False


def _key(place: Place) -> Hashable:
    return place.node, place.frame


def _arguments(call: Place) -> list[Place]:
    return [call.then(argument.value, ()) for argument in cst.ensure_type(call.node, cst.Call).args]


def _most(dependences: Iterable[Dependence]) -> Dependence:
    return max(dependences, default=Dependence.NONE)


def _may_be_tensor(value: AbstractValue) -> bool:
    return value.tensor is not None or Primitive.UNKNOWN in value
