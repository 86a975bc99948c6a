"""The edges that cross one call: arguments into parameters, and back the result and what was stored into arguments."""

from collections.abc import Iterator

import libcst as cst

from torchlint.semantic.dataflow.edges import (
    KEEP_ALL,
    KEEP_ENTRIES,
    KEEP_ITEMS,
    SHUFFLE,
    Contents,
    Crossing,
    Edge,
    Result,
    Step,
    put,
    take,
)
from torchlint.semantic.dataflow.heap import holders_of
from torchlint.semantic.index.writes import Key, KeyKind
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import Callee, is_super
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_Sources = Iterator[tuple[cst.BaseExpression, tuple[Step, ...]]]


def across(file: ResolvedFile, call: cst.Call, callee: Callee) -> list[Edge]:
    """`file` has the call. The callee may be in another."""
    function, inwards, outwards = callee.function, Crossing(call, callee, True), Crossing(call, callee, False)
    scopes = file.file_of(function).scopes
    edges = [Edge(Result(function), call, crossing=outwards)] if callee.gives_result else []
    for position, param in enumerate(nodes.parameters(function)):
        binding = scopes.binding_at(param)
        if binding is None or not callee.gets_arguments:
            continue
        is_self = position == 0 and callee.implicit
        if is_self and not callee.gives_result:
            edges.append(Edge(Contents(binding), call, KEEP_ALL, crossing=outwards))
        given = callee.receiver_in(call) if is_self else callee.argument_for(param, call)
        if given is None:
            starred = () if position < callee.implicit else _through_stars(call, callee, param)
            edges += (Edge(source, binding, steps, crossing=inwards) for source, steps in starred)
            continue
        if not is_super(given):
            edges.append(Edge(given, binding, crossing=inwards))
        if file.tree.has(given):
            holders = holders_of(file, given)
            edges += (
                Edge(Contents(binding), holder, (*KEEP_ALL, *steps), crossing=outwards) for holder, steps in holders
            )
    return edges


def _through_stars(call: cst.Call, callee: Callee, param: cst.Param) -> _Sources:
    """What `*args` and `**kwargs`, in the call or in the signature, bring to a parameter."""
    positional, position = CallSite(call).positional, callee.position_of(param)
    named = len(nodes.positional_parameters(callee.function)) - callee.implicit + callee.skipped
    starred = [argument.value for argument in call.args if argument.star == "*"]
    mappings = [argument.value for argument in call.args if argument.star == "**"]
    if param.star == "*":
        for index, extra in enumerate(positional[named:]):
            yield extra.value, (put(Key(KeyKind.ITEM, index, None if starred else named + index - len(positional))),)
        yield from (
            (source, KEEP_ITEMS if len(positional) == named and len(starred) == 1 else SHUFFLE) for source in starred
        )
    elif param.star:
        for extra in call.args:
            if extra.keyword and not callee.parameter_for(extra, call):
                yield extra.value, (put(Key(KeyKind.ENTRY, extra.keyword.value)),)
        yield from ((source, KEEP_ENTRIES) for source in mappings)
    else:
        if position is not None:
            item = position - len(positional) if len(starred) == 1 and not callee.partial else None
            yield from ((source, (take(Key(KeyKind.ITEM, item)),)) for source in starred)
        yield from ((source, (take(Key(KeyKind.ENTRY, param.name.value)),)) for source in mappings)
