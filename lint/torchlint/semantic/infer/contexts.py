"""Calling contexts: a function together with the values of its arguments.

    def same(v): return v
    a, b = same(torch.ones(2)), same("text")    # two contexts, so `a` is a tensor and `b` a string

Calls with equal arguments share a context for their result, so that is a *summary*, which is worked out once. The
context of a search's frame is its own, and works out only the arguments that are asked for.
"""

from __future__ import annotations

from collections.abc import Callable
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
    argument: Callable[[cst.Param], AbstractValue | None]
    """None for a parameter that may have any caller's value."""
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

    def like(self, context: Context) -> Context:
        arguments = {param: context.argument(param) for param in nodes.parameters(context.function)}
        key = (context.function, tuple(arguments.values()), context.outer, context.depth)
        return self._known.setdefault(key, Context(context.function, arguments.get, context.outer, context.depth))


def passed_value(call: cst.Call, callee: Callee, operand: Operand, param: cst.Param) -> AbstractValue | None:
    """What a call gives to a parameter, if that is known."""
    if callee.receiver and callee.implicit and param is nodes.parameters(callee.function)[0]:
        receiver = callee.receiver_in(call)
        given = operand(receiver).every(Instance) if receiver and not is_super(receiver) else []
        is_plain = len(given) == 1 and given[0].fields
        return AbstractValue.of(given[0] if is_plain else Instance(callee.receiver, None, callee.receiver.is_module))
    if argument := callee.argument_for(param, call):
        return operand(argument)
    return (callee.gets_arguments and not callee.partial and _through_stars(call, callee, param, operand)) or None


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
