"""Numbers a tree's nodes in source order, outer ones first, so that the nodes inside any one form a range."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import Any, TypeVar

import libcst as cst

from torchlint.syntax.children import child_fields

N = TypeVar("N", bound=cst.CSTNode)
_LEAVES = {cst.SimpleString, cst.Integer, cst.Float}


class _Numbers(dict[cst.CSTNode, int]):
    def __missing__(self, node: cst.CSTNode) -> int:
        return 0


class Index:
    def __init__(self, module: cst.Module) -> None:
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self.by_type: dict[type, list[Any]] = defaultdict(list)
        self._followers: list[Any] = []
        """For each node's number, the first node after it that is no part of it. None at the end of the file."""
        self.numbers = _Numbers(zip(self._fill(module), count()))

    def _fill(self, module: cst.Module) -> list[cst.CSTNode]:
        # This loop meets every node of every file, so `children` is written out in it, and the commonest types too.
        parents, by_type, followers, absent = self.parents, self.by_type, self._followers, cst.MaybeSentinel.DEFAULT
        names, name_type, attribute_type, argument_type = by_type[cst.Name], cst.Name, cst.Attribute, cst.Arg
        call_type = cst.Call
        order: list[cst.CSTNode] = []
        pending: list[Any] = [None, module]
        while (node := pending.pop()) is not None:
            order.append(node)
            followers.append(pending[-1])
            node_type: Any = type(node)
            if node_type is name_type:
                names.append(node)
                continue
            by_type[node_type].append(node)
            if node_type is attribute_type:
                parents[node.attr] = parents[node.value] = node
                pending += node.attr, node.value
            elif node_type is argument_type and node.keyword is None:
                parents[node.value] = node
                pending.append(node.value)
            elif node_type is call_type:
                parents[node.func] = node
                for argument in node.args:
                    parents[argument] = node
                pending += node.args[::-1]
                pending.append(node.func)
            elif node_type not in _LEAVES:
                for field in _fields_backwards(node_type):
                    child = getattr(node, field)
                    if type(child) is list or type(child) is tuple:
                        for item in child:
                            parents[item] = node
                        pending += child[::-1]
                    elif child is not None and child is not absent:
                        parents[child] = node
                        pending.append(child)
        return order

    def end_of(self, number: int) -> int:
        """The first number after those of a node and its descendants."""
        follower = self._followers[number]
        return len(self._followers) if follower is None else self.numbers[follower]

    def narrow(self, nodes: Sequence[N], within: cst.CSTNode | None) -> Sequence[N]:
        """Those of `nodes`, which are in order, that are `within` or lie inside it."""
        if within is None or not nodes:
            return nodes
        number = self.numbers.__getitem__
        start = number(within)
        first = bisect_left(nodes, start, key=number)
        return nodes[first : bisect_left(nodes, self.end_of(start), first, key=number)]


@cache
def _fields_backwards(node_type: type) -> tuple[str, ...]:
    return child_fields(node_type)[::-1]
