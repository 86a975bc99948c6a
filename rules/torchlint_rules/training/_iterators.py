"""Iterators over a module's parameters, and the places that use them up."""

from __future__ import annotations

from enum import IntEnum, auto

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.training import PARAMETER_ITERATORS
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Training
from torchlint_rules.training._holders import Holders

_LAZY = names("filter map enumerate zip iter", "builtins.") | names(
    "chain chain.from_iterable filterfalse", "itertools."
)
_TAKE_SOME = names("builtins.next builtins.iter") | names("islice takewhile tee", "itertools.")
_LOOK_ONLY = names("isinstance type id print repr str len hasattr callable", "builtins.") | {"torch.is_tensor"}
_DEEPEST = 4


class Consumption(IntEnum):
    NONE = auto()
    SOME = auto()
    """It takes a few items, and may mean to leave the others for later."""
    ALL = auto()


class Iterators:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def is_over_parameters(self, node: cst.BaseExpression) -> bool:
        """Whether it may be `module.parameters()`, or an iterator that draws on one."""
        if isinstance(node, cst.IfExp):
            return self.is_over_parameters(node.body) or self.is_over_parameters(node.orelse)
        if isinstance(node, cst.GeneratorExp) or self._model.call_to(node, _LAZY):
            return self._model.flow.depends_on(node, self._lists_parameters)
        return self._lists_parameters(node)

    def consumption(self, use: cst.BaseExpression, depth: int = 0) -> Consumption:
        """How much of an iterator the code around `use` takes."""
        parent = self._tree.parent(use)
        match parent:
            case cst.For():
                breaks = self._tree.walk(parent.body, cst.Break, nested=False)
                stops_early = any(self._model.loops.loops_around(each)[0] is parent for each in breaks)
                return Consumption.SOME if stops_early else Consumption.ALL
            case cst.CompFor() if isinstance(outer := self._tree.parent(parent), cst.GeneratorExp):
                return self._through(outer, depth)
            case cst.CompFor() | cst.StarredElement() | cst.From() | cst.Arg(star="*"):
                return Consumption.ALL
            case cst.ComparisonTarget(operator=cst.In() | cst.NotIn()):
                return Consumption.ALL
            case cst.DictElement() if nodes.string_value(parent.key) == "params":
                return Consumption.ALL
            case cst.Arg() if call := self._tree.call_given(use):
                return self._by_call(use, call, depth)
        return Consumption.NONE

    def _by_call(self, use: cst.BaseExpression, call: cst.Call, depth: int) -> Consumption:
        name = self._model.names.qualified(call.func)
        if name in _LOOK_ONLY or nodes.last_name(call.func) in ("append", "format"):
            return Consumption.NONE
        if name in _TAKE_SOME:
            return Consumption.SOME
        if name == "builtins.zip" and use is not call.args[0].value:
            is_in_step = any(self.is_over_parameters(each) for each in self._model.origins(call.args[0].value))
            return self._through(call, depth) if is_in_step else Consumption.SOME
        if name in _LAZY:
            return self._through(call, depth)
        if self._model.calls.local_target(call.func):
            return self._through(use, depth)
        return Consumption.ALL

    def _through(self, node: cst.BaseExpression, depth: int) -> Consumption:
        """How much is taken from a lazy wrapper, or by the reads of the variable that it goes into."""
        reads = self._model.analysis(Holders).next(node)
        if depth > _DEEPEST:
            return Consumption.NONE
        taken = (self.consumption(read, depth + 1) for read in ([node] if reads is None else reads))
        return max(taken, default=Consumption.NONE)

    def _lists_parameters(self, node: cst.BaseExpression) -> bool:
        if not isinstance(node, cst.Call) or not isinstance(node.func, cst.Attribute):
            return False
        method, receiver = node.func.attr.value, node.func.value
        if method not in PARAMETER_ITERATORS or not self._model.analysis(Training).is_torch:
            return False
        owners = (each for each in self._model.values.of(receiver).of_kind(Instance) if each.cls)
        return not any(
            each.cls and (each.cls.defines(method) or not (each.is_module or each.cls.has_unknown_base))
            for each in owners
        )
