"""Where Python reads the contents of a tensor, as opposed to its shape or dtype."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import tensors
from torchlint.knowledge.tables import names
from torchlint.knowledge.tensors import Result
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.values import AbstractValue, Confidence, Instance, Primitive
from torchlint.syntax import nodes
from torchlint_rules.capture._captured import CapturedFunction
from torchlint_rules.capture._objects import Objects

_METHODS = names("item tolist numpy")
_NUMBERS = names("int float bool", "builtins.")
_ARRAYS = names("array asarray", "numpy.")
_TESTS = names("equal allclose is_nonzero")
_ON_NUMBERS = _NUMBERS | names("abs min max round sum any all", "builtins.")
_REDUCTIONS = {name for name, operation in tensors.OPERATIONS.items() if operation.result is Result.REDUCED} | {"norm"}
_TAKE_NO_CONTENTS = names("to type_as expand_as view_as reshape_as")
_IDENTITY = (cst.Is, cst.IsNot)
_MEMBERSHIP = (cst.In, cst.NotIn)


class Source(IntEnum):
    """What decides a tensor's contents."""

    NONE = 0
    """It is no tensor, or nothing is known."""
    MODEL = 1
    """Weights, buffers and constants, which are the same for every input."""
    INPUT = 2


class Conversion(NamedTuple):
    name: str
    """As in `.item()` or `int()`."""
    source: Source


class Contents:
    """For the code of one captured function."""

    def __init__(self, captured: CapturedFunction) -> None:
        self._model = captured.model
        self._example = captured.example
        self._sources: dict[int, Source] = {}
        self._tensors: dict[int, bool] = {}
        self._scalars: dict[int, Source] = {}

    def of_tensor(self, node: cst.BaseExpression) -> Source:
        return self._source(node) if self.is_tensor(node) else Source.NONE

    def of_test(self, node: cst.BaseExpression) -> Source:
        """For something whose truth is asked. An argument that is tested bare is a flag or a list, annotated or not."""
        binding = self._model.variables.only_binding(node)
        if binding and binding.kind is BindingKind.PARAMETER and self._is_input(binding) and not self._example:
            return Source.NONE
        return max(self.of_tensor(node), self.of_scalar(node))

    def of_scalar(self, node: cst.BaseExpression) -> Source:
        """For a Python value that was computed from a tensor's contents."""
        if id(node) not in self._scalars:
            self._scalars[id(node)] = Source.NONE
            self._scalars[id(node)] = self._find_scalar(node)
        return self._scalars[id(node)]

    def conversion(self, call: cst.Call) -> Conversion | None:
        """`call` as something that turns a tensor into a Python number, a list or an array."""
        source, name = Source.NONE, self._model.names.qualified(call.func) or ""
        if isinstance(call.func, cst.Attribute) and call.func.attr.value in _METHODS and not name:
            name, source = f".{call.func.attr.value}", self._source(call.func.value)
        elif name in _NUMBERS or name in _ARRAYS or name == "builtins.range" or name.startswith("math."):
            name = nodes.dotted(call.func) or name
            source = _most(self.of_tensor(each.value) for each in call.args)
        return Conversion(f"{name}()", source) if source else None

    def is_tensor(self, node: cst.BaseExpression) -> bool:
        if id(node) not in self._tensors:
            values = self._model.values.of(node)
            self._tensors[id(node)] = values.is_tensor()
            if not values.is_tensor() and _may_be_tensor(values):
                self._tensors[id(node)] = self._acts_as_tensor(node)
        return self._tensors[id(node)]

    def _acts_as_tensor(self, node: cst.BaseExpression) -> bool:
        match node:
            case cst.Call(func=cst.Attribute(value=receiver, attr=name)) if name.value in tensors.OPERATIONS:
                if self._model.values.of(node).is_tensor(Confidence.LIKELY):
                    return True
                return self.is_tensor(receiver) or (name.value in _REDUCTIONS and bool(self._source(receiver)))
            case cst.Call() if self._model.call_to(node, "builtins.abs"):
                return any(self.is_tensor(each.value) for each in node.args)
            case cst.Call() if callee := self._model.calls.local_target(node.func):
                returned = self._model.calls.returns(callee.function)
                return bool(returned) and all(each and self.is_tensor(each) for each in returned)
            case cst.Subscript():
                return self.is_tensor(node.value) or (len(node.slice) > 1 and bool(self._source(node.value)))
            case cst.Name():
                bindings = self._model.variables.bindings(node)
                return bool(bindings) and all(map(self._binds_tensor, bindings))
        return any(map(self.is_tensor, _operands(node)))

    def _binds_tensor(self, binding: Binding) -> bool:
        if binding in self._example:
            return self._example[binding].is_tensor()
        if self._is_input(binding):
            return False
        given = [binding.assigned] if binding.assigned else self._model.analysis(Objects).arguments(binding)
        return bool(given) and all(map(self.is_tensor, given))

    def _is_input(self, binding: Binding) -> bool:
        function = binding.scope.node
        if binding.kind is not BindingKind.PARAMETER or not isinstance(function, cst.FunctionDef | cst.Lambda):
            return False
        return (
            binding in self._example or self._model.calls.is_entry(function) or not self._model.calls.callers(function)
        )

    def _source(self, start: cst.BaseExpression) -> Source:
        """Of an expression that may be a tensor: the most that any of what it is made from has."""
        found, seen, pending = Source.NONE, {id(start)}, [start]
        while pending and found is not Source.INPUT:
            node = pending.pop()
            known = self._sources.get(id(node))
            for part in self._made_from(node) if known is None else [known]:
                if isinstance(part, Source):
                    found = max(found, part)
                elif id(part) not in seen:
                    seen.add(id(part))
                    pending.append(part)
        self._sources[id(start)] = found
        return found

    def _made_from(self, node: cst.BaseExpression) -> Iterator[Source | cst.BaseExpression]:
        values = self._model.values.of(node).flattened()
        match node:
            case _ if not _may_be_tensor(values):
                pass
            case cst.Name():
                yield from self._bound_to(node)
            case cst.Attribute() if any(self._model.values.of(node.value).of_kind(Instance)):
                yield Source.MODEL if values.tensor else Source.NONE
                yield from self._bound_to(node)
            case cst.Attribute() | cst.Subscript() | cst.NamedExpr():
                yield node.value
            case cst.Call():
                yield from self._given_to(node)
            case cst.IfExp():
                yield from (node.body, node.orelse)
            case cst.List() | cst.Tuple():
                yield from (each.value for each in node.elements)
            case cst.ListComp() | cst.GeneratorExp():
                yield node.elt
            case _:
                yield from _operands(node)

    def _bound_to(self, variable: cst.Name | cst.Attribute) -> Iterator[Source | cst.BaseExpression]:
        for binding in self._model.variables.bindings(variable):
            if self._is_input(binding):
                yield Source.INPUT
            else:
                yield from [binding.value] if binding.value else self._model.analysis(Objects).arguments(binding)
            if binding.kind is BindingKind.AUGMENTED and isinstance(binding.node, cst.BaseExpression):
                yield binding.node

    def _given_to(self, call: cst.Call) -> Iterator[Source | cst.BaseExpression]:
        name, last = self._model.names.qualified(call.func) or "", nodes.last_name(call.func) or ""
        size = tensors.FACTORIES.get(name) or tensors.NEW_FACTORIES.get(last)
        if name.startswith("torch.rand"):
            yield Source.INPUT
        elif last in tensors.LIKE_FACTORIES or (size and size not in (tensors.Size.DATA, tensors.Size.LEGACY)):
            yield Source.MODEL
        elif not name.startswith(("numpy.", "scipy.", "builtins.getattr")):
            if isinstance(call.func, cst.Attribute) and not name and not size:
                yield call.func.value
            if last not in _TAKE_NO_CONTENTS:
                yield from (each.value for each in call.args)

    def _find_scalar(self, node: cst.BaseExpression) -> Source:
        match node:
            case cst.Call():
                return self._scalar_of_call(node)
            case cst.Name():
                return _most(
                    self.of_scalar(each.assigned) for each in self._model.variables.bindings(node) if each.assigned
                )
            case cst.NamedExpr():
                return self.of_scalar(node.value)
            case cst.Comparison(comparisons=[link]) if isinstance(link.operator, _MEMBERSHIP):
                is_key = self._model.values.of(node.left).is_just(Primitive.STRING)
                return Source.NONE if is_key else max(self.of_tensor(link.comparator), self.of_scalar(node.left))
            case cst.BooleanOperation():
                return max(self.of_test(node.left), self.of_scalar(node.right))
            case cst.UnaryOperation(operator=cst.Not()):
                return self.of_test(node.expression)
        return _most(map(self.of_scalar, _operands(node)))

    def _scalar_of_call(self, call: cst.Call) -> Source:
        name = self._model.names.qualified(call.func) or ""
        given = [each.value for each in call.args]
        if (conversion := self.conversion(call)) and conversion.name not in (".tolist()", ".numpy()"):
            return conversion.source
        if isinstance(call.func, cst.Attribute) and call.func.attr.value in _TESTS and not name:
            return max(self.of_tensor(call.func.value), _most(map(self.of_tensor, given)))
        if name.startswith("torch.") and name.removeprefix("torch.") in _TESTS:
            return _most(map(self._source, given))
        if name in ("builtins.any", "builtins.all") and given:
            item = given[0].elt if isinstance(given[0], cst.GeneratorExp | cst.ListComp) else given[0]
            return self.of_test(item)
        return _most(map(self.of_scalar, given)) if name in _ON_NUMBERS else Source.NONE


def _most(sources: Iterable[Source]) -> Source:
    return max(sources, default=Source.NONE)


def _may_be_tensor(values: AbstractValue) -> bool:
    return values.tensor is not None or Primitive.UNKNOWN in values


def _operands(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """Those of an operator that works on contents."""
    match node:
        case cst.BinaryOperation():
            return [node.left, node.right]
        case cst.UnaryOperation() if not isinstance(node.operator, cst.Not):
            return [node.expression]
        case cst.Comparison() if not any(isinstance(it.operator, _IDENTITY + _MEMBERSHIP) for it in node.comparisons):
            return [node.left, *(link.comparator for link in node.comparisons)]
    return []
