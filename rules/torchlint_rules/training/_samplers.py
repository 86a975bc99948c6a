"""Follows a sampler into its loader, and to the loops that draw from that."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.training import SAMPLER_WRAPPERS
from torchlint.syntax.call_site import CallSite
from torchlint_rules.training._holders import Holders
from torchlint_rules.training._passes import Passes

_WRAPPERS = SAMPLER_WRAPPERS | names("enumerate zip", "builtins.") | {"itertools.islice"}
_ONLY_LOOK = names("len print isinstance", "builtins.")
_COLLECTIONS = names("list tuple", "builtins.")


class Pass(NamedTuple):
    iterable: cst.BaseExpression
    block: cst.CSTNode
    """The loop, or the call that collects the items."""


class Samplers:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def repeated_passes(self, sampler: CallSite) -> list[Pass]:
        """The passes over it that run more than once. None at all if code that can't be seen may get hold of it."""
        found: list[Pass] = []
        holders = self._model.analysis(Holders)
        for holder in holders.of(sampler.node, self._wrapped):
            parent = self._tree.parent(holder)
            collection = self._model.call_to(self._tree.call_given(holder), _COLLECTIONS)
            if block := parent if isinstance(parent, cst.For | cst.CompFor) else collection and collection.node:
                found += [Pass(holder, block)] if self._is_repeated(holder, sampler) else []
            elif self._escapes(holder):
                return []
        return found

    def _wrapped(self, node: cst.BaseExpression) -> list[cst.BaseExpression]:
        call = self._tree.call_given(node)
        name = (self._model.names.qualified(call.func) if call else None) or ""
        return [call] if call and (name in _WRAPPERS or name.startswith("tqdm.")) else []

    def _escapes(self, node: cst.BaseExpression) -> bool:
        holders, parent = self._model.analysis(Holders), self._tree.parent(node)
        if isinstance(parent, cst.Assign) and not all(isinstance(each.target, cst.Name) for each in parent.targets):
            return True
        if isinstance(parent, cst.Attribute):
            return parent.attr.value in ("sampler", "batch_sampler", "epoch", "seed")
        is_followed = holders.next(node) is not None or bool(self._wrapped(node))
        is_looked_at = isinstance(parent, cst.Comparison | cst.If | cst.IfExp | cst.UnaryOperation)
        return not (is_followed or is_looked_at or self._model.call_to(self._tree.call_given(node), _ONLY_LOOK))

    def _is_repeated(self, node: cst.CSTNode, sampler: CallSite) -> bool:
        if self._model.analysis(Passes).runs_for_each_item(node):
            return not self._model.analysis(Passes).runs_for_each_item(sampler.node)
        function = self._model.scopes.function_around(node)
        is_elsewhere = function is not self._model.scopes.function_around(sampler.node)
        callers = self._model.calls.callers(function) if function and is_elsewhere else []
        places = [node, *(call for call, _ in callers)]
        loops = (loop for place in places for loop in self._model.loops.loops_around(place))
        return any(not self._tree.is_inside(sampler.node, loop) for loop in loops)
