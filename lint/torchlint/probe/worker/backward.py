"""Makes a backward pass from whatever a model returns, and notes what each node of the graph passed on."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch.autograd.graph import Node

from ..records import Site
from .blame import defined_at
from .outputs import dense, output_tensors

Gradients = Sequence[torch.Tensor | None]


def loss_of(result: object) -> torch.Tensor | None:
    """A random weighting of the finite outputs. A plain sum has no gradient behind a softmax or a norm."""
    terms = []
    for output in (dense(tensor) for tensor in output_tensors(result) if tensor.requires_grad):
        finite = torch.where(output.isfinite(), output, 0)
        terms.append((finite * torch.randn_like(finite)).sum().real.float().cpu())
    return torch.stack(terms).sum() if terms else None


def backpropagate(loss: torch.Tensor | None) -> None:
    if loss is not None:
        loss.backward(retain_graph=True)  # the model may have cached a part of the graph


class Flow(NamedTuple):
    """What one node received from the loss, and what it sent along each of its edges."""

    node: Node
    received: Gradients
    sent: list[tuple[Node, torch.Tensor | None]]


class BackwardLog:
    """Runs the pass. An error that ends it is kept, not raised."""

    def __init__(self, result: object) -> None:
        self.flows: list[Flow] = []
        self.error: Exception | None = None
        self.last_node: Node | None = None
        loss = loss_of(result)
        with contextlib.ExitStack() as hooks:
            for node in nodes_behind([] if loss is None else [loss.grad_fn]):
                hooks.enter_context(node.register_prehook(functools.partial(self._enter, node)))
                hooks.enter_context(node.register_hook(functools.partial(self._leave, node)))
            try:
                backpropagate(loss)
            except Exception as error:
                self.error = error

    def _enter(self, node: Node, received: Gradients) -> None:
        self.last_node = node

    def _leave(self, node: Node, sent: Gradients, received: Gradients) -> None:
        edges = zip(node.next_functions, sent, strict=False)
        self.flows.append(Flow(node, received, [(to, gradient) for (to, _), gradient in edges if to is not None]))


def nodes_behind(starts: Iterable[Node | None]) -> set[Node]:
    found: set[Node] = set()
    pending = list(starts)
    while pending:
        if (node := pending.pop()) is not None and node not in found:
            found.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return found


def leaf_of(node: Node) -> torch.Tensor | None:
    """The tensor whose `.grad` this node fills."""
    return getattr(node, "variable", None)


def custom_backward_at(node: Node | None) -> Site | None:
    """The `backward` of the user's own `autograd.Function`."""
    return defined_at(getattr(getattr(node, "_forward_cls", None), "backward", None))


def is_nonzero(gradient: torch.Tensor | None) -> bool:
    return gradient is not None and bool(dense(gradient).any())
