"""Numbers a tree's nodes in source order, outer ones first, so that the nodes inside any one form a range."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any, TypeVar

import libcst as cst

from torchlint.syntax.children import child_fields, last_child

N = TypeVar("N", bound=cst.CSTNode)


class _Numbers(dict[cst.CSTNode, int]):
    def __missing__(self, node: cst.CSTNode) -> int:
        return 0


class Index:
    def __init__(self, module: cst.Module) -> None:
        self.order: list[cst.CSTNode] = []
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self.by_type: dict[type, list[Any]] = defaultdict(list)
        self._fill(module)
        self.numbers = _Numbers(zip(self.order, count()))
        self._last: dict[cst.CSTNode, int] = {}

    def _fill(self, module: cst.Module) -> None:
        # This loop meets every node of every file, so `children` is written out in it.
        parents, by_type, add, absent = self.parents, self.by_type, self.order.append, cst.MaybeSentinel.DEFAULT
        fields_backwards: dict[type, tuple[str, ...]] = {}
        pending: list[cst.CSTNode] = [module]
        while pending:
            node = pending.pop()
            node_type: type = type(node)
            add(node)
            by_type[node_type].append(node)
            if node_type is cst.Name:
                continue
            if (fields := fields_backwards.get(node_type)) is None:
                fields = fields_backwards[node_type] = child_fields(node_type)[::-1]
            for field in fields:
                child = getattr(node, field)
                if type(child) is list or type(child) is tuple:
                    for item in reversed(child):
                        parents[item] = node
                        pending.append(item)
                elif child is not None and child is not absent:
                    parents[child] = node
                    pending.append(child)

    def last_inside(self, node: cst.CSTNode) -> int:
        """The highest number among `node` and its descendants."""
        last = self._last.get(node)
        if last is None:
            chain = [node]
            while (below := last_child(chain[-1])) and below not in self._last:
                chain.append(below)
            last = self._last[below] if below else self.numbers[chain[-1]]
            self._last.update(dict.fromkeys(chain, last))
        return last

    def narrow(self, nodes: Sequence[N], within: cst.CSTNode | None) -> Sequence[N]:
        """Those of `nodes`, which are in order, that are `within` or lie inside it."""
        if within is None or not nodes:
            return nodes
        number = self.numbers.__getitem__
        first = bisect_left(nodes, number(within), key=number)
        return nodes[first : bisect_right(nodes, self.last_inside(within), first, key=number)]
