"""Explains why parameters got no gradient: the graph was cut, a result was dropped, or nothing used them."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import nn

from ..records import Problem, Related, Site
from .backward import BackwardLog, custom_backward_at, is_nonzero, leaf_of, nodes_behind
from .blame import nodes_of
from .idle_layers import may_run_for_other_inputs
from .objects import Place, tensors_in
from .outputs import output_tensors
from .subject import Subject
from .tape import Entry, Tape, downstream, upstream

_STEP_FUNCTIONS = ("Round", "Floor", "Ceil", "Trunc", "Sign", "Sgn")
_GRAD_SWITCHES = frozenset({"no_grad", "inference_mode", "set_grad_enabled"})
_NAMES_SHOWN = 2


class _Cause(NamedTuple):
    site: Site | None
    text: str
    is_fault: bool = True
    """False where a correct model could do the same, given this example."""
    related: Related | None = None


class Starvation:
    """`zeroed` are the parameters whose gradient is there, but is zero throughout."""

    def __init__(self, subject: Subject, starved: list[nn.Parameter], zeroed: set[nn.Parameter]) -> None:
        self._subject = subject
        self._starved = set(starved)
        self._tape = tape = Tape(subject.model, subject.inputs)
        outputs = output_tensors(tape.result)
        self._to_floats = self._leading_to([tensor for tensor in outputs if tensor.dtype.is_floating_point])
        self._to_graph = self._leading_to([tensor for tensor in outputs if tensor.requires_grad])
        self._elsewhere = self._leading_to([*outputs, *(kept for kept in tensors_in(subject.model) if kept.grad_fn)])
        blocked = dict(self._blocked_in_backward())
        names: dict[_Cause, dict[str, None]] = defaultdict(dict)
        for parameter in starved:
            place = subject.place_of(parameter)
            # A zero is a gradient too, as behind a closed gate, unless it can never be anything else.
            if place and (cause := blocked.get(parameter) or (None if parameter in zeroed else self._cause(place))):
                names[cause][self._whole_layer(place).path] = None
        self.faults = [self._problem(cause, list(paths)) for cause, paths in names.items() if cause.is_fault]
        self.doubts = [self._problem(cause, list(paths)) for cause, paths in names.items() if not cause.is_fault]

    def _leading_to(self, tensors: list[torch.Tensor]) -> set[Entry]:
        return set(upstream(self._tape.writers_of(*tensors)))

    def _problem(self, cause: _Cause, paths: list[str]) -> Problem:
        shown = ", ".join(f"`{path}`" for path in paths[:_NAMES_SHOWN])
        more = f" and {len(paths) - _NAMES_SHOWN} more" if len(paths) > _NAMES_SHOWN else ""
        message = f"no gradient reaches {shown}{more}: {cause.text}"
        return Problem(message, self._subject.site_or_forward(cause.site), related=cause.related)

    def _blocked_in_backward(self) -> Iterator[tuple[torch.Tensor | None, _Cause]]:
        for flow in BackwardLog(self._tape.result).flows:
            entry = self._tape.nodes.get(flow.node)
            if site := custom_backward_at(flow.node):
                blocked = [to for to, gradient in flow.sent if gradient is None]
                cause = _Cause(site, "this `backward` returns None for an input that needs one")
            elif entry and flow.node.name().startswith(_STEP_FUNCTIONS):
                blocked = [to for to, _ in flow.sent]
                cause = _Cause(entry.site, f"the gradient of `{entry.name}` is always zero")
            else:
                continue
            if any(map(is_nonzero, flow.received)):
                yield from ((leaf_of(node), cause) for node in nodes_behind(blocked))

    def _cause(self, place: Place) -> _Cause:
        reached = sorted(downstream(self._tape, [place.value]), key=lambda entry: entry.number)
        if not reached:
            return self._unused(place)
        cuts = list(_cuts(place.value, reached))
        for entries in (self._to_graph, self._to_floats):
            if found := [cut for cut in cuts if cut in entries]:
                return self._cut(found)
        if not self._elsewhere.isdisjoint(reached):
            return _Cause(reached[0].site, "what this computes reaches only integers or an attribute", is_fault=False)
        if cuts:  # the values may go on as numbers, or as an array
            return self._cut(cuts)
        return _Cause(self._line_that_drops(reached[-1]), "the result of this line never reaches the output")

    def _cut(self, cuts: list[Entry]) -> _Cause:
        """Comparisons and `argmax` have no gradient by nature, so any other cut is the likelier mistake."""
        cut = max(cuts, key=lambda entry: (all(value.is_floating_point() for value in entry.values), entry.number))
        # The example could not train, and this code may do otherwise when it does.
        is_fault = self._subject.model.training or not any("training" in frame.code.co_names for frame in cut.stack)
        if not cut.grad_enabled and (switch := next(filter(None, map(_switch_around, _sites(cut))), None)):
            related = Related("used here", cut.site) if cut.site else None
            return _Cause(switch, "this line turns gradients off", is_fault, related)
        action = f"`{cut.name}` cuts the graph" if cut.grad_enabled else "gradients are off when this line runs"
        return _Cause(cut.site, action, is_fault)

    def _line_that_drops(self, last: Entry) -> Site | None:
        """The innermost line whose function goes on after it, and so is not handing the result to its caller."""
        following = self._tape.entries[last.number + 1 :]
        callers = _sites(following[0])[::-1] if following else []
        sites = _sites(last)[::-1]
        parting = (site for site, other in zip(sites, callers, strict=False) if site != other)
        return next(parting, sites[0] if sites else None)

    def _unused(self, place: Place) -> _Cause:
        layer = self._whole_layer(place, must_be_idle=True)
        site = self._subject.assigned_at(layer)
        if may_run_for_other_inputs(layer, self._tape):
            return _Cause(site, "the forward pass could use it, but not for this example", is_fault=False)
        return _Cause(site, "the forward pass never uses it")

    def _whole_layer(self, place: Place, must_be_idle: bool = False) -> Place:
        """The largest submodule around a parameter in which nothing else gets a gradient either."""
        while (parent := place.parent) is not None and parent.parent is not None:
            parameters = list(parent.value.parameters())
            if any(parameter.requires_grad and parameter not in self._starved for parameter in parameters):
                break
            if must_be_idle and downstream(self._tape, parameters):
                break
            place = parent
        return place


def _cuts(parameter: torch.Tensor, reached: list[Entry]) -> Iterator[Entry]:
    """The calls at which a path from the parameter leaves the autograd graph."""
    attached: set[Entry] = set()
    for entry in reached:
        if any(tensor is parameter for tensor in entry.writers) or not attached.isdisjoint(entry.sources):
            if entry.keeps_graph:
                attached.add(entry)
            else:
                yield entry


def _sites(entry: Entry) -> list[Site]:
    return [frame.site for frame in entry.stack]


def _switch_around(site: Site) -> Site | None:
    """The `with` statement or the decorator that turns gradients off for this line."""
    for node in reversed(nodes_of(site.filename)):
        if isinstance(node, ast.With | ast.FunctionDef) and node.lineno <= site.row <= (node.end_lineno or 0):
            for head in (
                [item.context_expr for item in node.items] if isinstance(node, ast.With) else node.decorator_list
            ):
                if ast.unparse(head).partition("(")[0].rpartition(".")[2] in _GRAD_SWITCHES:
                    return Site(site.filename, head.lineno)
    return None
