"""Calling contexts: a function together with the values of its arguments.

    def same(v): return v
    a, b = same(torch.ones(2)), same("text")    # two contexts, so `a` is a tensor and `b` a string

Calls with equal arguments share a context, so a function's result in it is a *summary*, which is worked out once.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import libcst as cst

from torchlint.semantic.index.scopes import Function, Scope
from torchlint.semantic.infer.containers import mapping_of, unpacked
from torchlint.semantic.infer.values import AbstractValue, Container, Instance, Operand
from torchlint.semantic.resolve.functions import Callee, is_super
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite


@dataclass(frozen=True, eq=False)
class Context:
    function: Function
    arguments: Mapping[cst.Param, AbstractValue]
    """A parameter that is missing may have any caller's value."""
    outer: Context | None
    """For an inner function, that of the function around it."""
    depth: int
    """How many helpers' results are being worked out on the way here."""

    def of_scope(self, scope: Scope) -> Context | None:
        """The context, from this one outwards, in which a scope's variables live."""
        while scope.is_comprehension and scope.parent:
            scope = scope.parent
        context: Context | None = self
        while context and context.function is not scope.node:
            context = context.outer
        return context


class Contexts:
    """One object for each context."""

    def __init__(self) -> None:
        self._known: dict[object, Context] = {}

    def get(
        self, function: Function, arguments: Mapping[cst.Param, AbstractValue], outer: Context | None, depth: int
    ) -> Context:
        key = (id(function), tuple(arguments.items()), outer, depth)
        return self._known.setdefault(key, Context(function, arguments, outer, depth))


def passed_values(call: cst.Call, callee: Callee, operand: Operand) -> Iterator[tuple[cst.Param, AbstractValue]]:
    """What a call gives to each parameter, where that is known."""
    for position, param in enumerate(nodes.parameters(callee.function)):
        if position == 0 and callee.receiver and callee.implicit:
            receiver = callee.receiver_in(call)
            given = operand(receiver).every(Instance) if receiver and not is_super(receiver) else []
            is_plain = len(given) == 1 and given[0].fields
            yield (
                param,
                AbstractValue.of(given[0] if is_plain else Instance(callee.receiver, None, callee.receiver.is_module)),
            )
        elif argument := callee.argument_for(param, call):
            yield param, operand(argument)
        elif callee.gets_arguments and not callee.partial and (values := _through_stars(call, callee, param, operand)):
            yield param, values


def _through_stars(call: cst.Call, callee: Callee, param: cst.Param, operand: Operand) -> AbstractValue | None:
    site = CallSite(call)
    if param.star == "*" and not site.has_star_args:
        taken = len(nodes.positional_parameters(callee.function)) - callee.implicit + callee.skipped
        return AbstractValue.of(Container(tuple(operand(extra.value) for extra in site.positional[taken:]), True))
    if param.star == "**" and not site.has_star_kwargs:
        extras = (extra for extra in call.args if not callee.parameter_for(extra, call))
        return mapping_of((repr(extra.keyword.value), operand(extra.value)) for extra in extras if extra.keyword)
    position, starred = callee.position_of(param), [argument for argument in call.args if argument.star == "*"]
    if position is None or len(starred) != 1:
        return None
    values, index = operand(starred[0].value), position - len(site.positional)
    sequences = values.every(Container)
    return (
        unpacked(values, index)
        if sequences and all(sequence.is_exact and index < len(sequence.items) for sequence in sequences)
        else None
    )
