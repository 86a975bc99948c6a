"""Follows an object forwards, through variables, `self` attributes and the parameters of this file's functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.layers import MODULE_TRANSFORMS
from torchlint.semantic.index.scopes import Binding

_MOST_PLACES = 300

Onwards = Callable[[cst.BaseExpression], Sequence[cst.BaseExpression]]


class Holders:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def of(self, start: cst.BaseExpression, further: Onwards = lambda _: ()) -> Iterator[cst.BaseExpression]:
        """`start` and each expression that may evaluate to it. `further` adds other ways for it to travel."""
        seen = {id(start)}
        pending = [start]
        while pending and len(seen) < _MOST_PLACES:
            node = pending.pop()
            yield node
            fresh = [each for each in (*(self.next(node) or ()), *further(node)) if id(each) not in seen]
            seen.update(map(id, fresh))
            pending += fresh

    def of_module(self, start: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
        """Like `of`, and through the methods that return the module itself, such as `to`."""

        def transformed(node: cst.BaseExpression) -> list[cst.BaseExpression]:
            method = self._tree.method_call_on(node)
            return [method[1]] if method and method[0] in MODULE_TRANSFORMS else []

        return self.of(start, transformed)

    def next(self, node: cst.BaseExpression) -> list[cst.BaseExpression] | None:
        """Where the object turns up next. None unless it is just being named, or passed within this file."""
        parent = self._tree.parent(node)
        if isinstance(parent, cst.IfExp) and node is not parent.test:
            return [parent]
        targets: list[cst.CSTNode] = []
        if isinstance(parent, cst.Assign):
            targets += (each.target for each in parent.targets)
        elif isinstance(parent, cst.AnnAssign | cst.NamedExpr):
            targets.append(parent.target)
        elif (call := self._tree.call_given(node)) and (callee := self._model.calls.local_target(call.func)):
            assert isinstance(parent, cst.Arg)
            targets += filter(None, [callee.parameter_for(parent, call)])
        bindings = [binding for target in targets if (binding := self._model.scopes.binding_at(target))]
        return [read for binding in bindings for read in self.reads(binding)] if bindings else None

    def reads(self, binding: Binding) -> list[cst.BaseExpression]:
        """The reads that may see a binding: for `self.x`, those in other methods too."""
        found: list[cst.BaseExpression] = list(self._model.variables.uses(binding))
        if own := self._model.classes.own_attribute(binding.node):
            others = (read for read in self._model.classes.reads(*own) if read not in found)
            found += [
                read
                for read in others
                if self._model.scopes.function_around(read) is not binding.scope.node
                and binding in self._model.bindings(read)
            ]
        return found
