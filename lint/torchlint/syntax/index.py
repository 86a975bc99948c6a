"""Numbers a tree's nodes in source order, outer ones first, so that the nodes inside any one form a range."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, TypeVar

import libcst as cst

from torchlint.syntax.children import child_fields

N = TypeVar("N", bound=cst.CSTNode)

_COUNTING: list[int] = []
"""0, 1, 2 and so on. Trees share these objects, which would be a tenth of their memory."""


class _Numbers(dict[cst.CSTNode, int]):
    def __missing__(self, node: cst.CSTNode) -> int:
        return 0


class _FieldsBackwards(dict[type, tuple[str, ...]]):
    def __missing__(self, node_type: type) -> tuple[str, ...]:
        return self.setdefault(node_type, child_fields(node_type)[::-1])


_FIELDS = _FieldsBackwards({cst.SimpleString: (), cst.Integer: (), cst.Float: ()})


class Index:
    def __init__(self, module: cst.Module, earlier: "Index | None" = None) -> None:
        """An `earlier` one is that of a tree which may have the same statements at both ends."""
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self.by_type: dict[type, list[Any]] = defaultdict(list)
        self._followers: list[Any] = []
        """For each node's number, the first node after it that is no part of it. None at the end of the file."""
        order = self._fill_like(earlier, module) if earlier else self._fill([module])
        _COUNTING.extend(range(len(_COUNTING), len(order)))
        self.numbers = _Numbers(zip(order, _COUNTING, strict=False))

    def _fill_like(self, earlier: "Index", module: cst.Module) -> list[cst.CSTNode]:
        old, number = list(earlier.numbers), earlier.numbers.__getitem__
        before = list(takewhile(earlier.numbers.__contains__, module.body))
        after = list(filter(earlier.numbers.__contains__, module.body[len(before) :]))
        start = earlier.end_of(number(before[-1])) if before else 1
        stop = number(after[0]) if after else len(old)
        self.parents = earlier.parents.copy()
        for gone in old[start:stop]:
            del self.parents[gone]
        self.parents.update(dict.fromkeys(module.body, module))
        new = self._fill(module.body[len(before) : len(module.body) - len(after)], next(iter(after), None))
        for node_type, nodes in earlier.by_type.items():
            first, last = bisect_left(nodes, start, key=number), bisect_left(nodes, stop, key=number)
            self.by_type[node_type] = nodes[:first] + self.by_type[node_type] + nodes[last:]
        self.by_type[cst.Module] = [module]
        replaced, successor = next(iter(old[start:]), None), next(iter(module.body[len(before) :]), None)
        kept = [successor if follower is replaced else follower for follower in earlier._followers[1:start]]
        self._followers = [None, *kept, *self._followers, *earlier._followers[stop:]]
        return [module, *old[1:start], *new, *old[stop:]]

    def _fill(self, roots: Sequence[cst.CSTNode], follower: cst.CSTNode | None = None) -> list[cst.CSTNode]:
        # This loop meets every node of every file, so `children` is written out in it, and the commonest types too.
        parents, by_type, followers, absent = self.parents, self.by_type, self._followers, cst.MaybeSentinel.DEFAULT
        names, name_type, attribute_type, argument_type = by_type[cst.Name], cst.Name, cst.Attribute, cst.Arg
        call_type, line_type, target_type = cst.Call, cst.SimpleStatementLine, cst.AssignTarget
        order: list[cst.CSTNode] = []
        pending: list[Any] = [follower, *roots[::-1]]
        node = pending.pop()
        while node is not follower:
            order.append(node)
            followers.append(pending[-1])
            node_type: Any = type(node)
            if node_type is name_type:
                names.append(node)
                node = pending.pop()
                continue
            by_type[node_type].append(node)
            if node_type is attribute_type:
                parents[node.attr] = node
                pending.append(node.attr)
                first = node.value
            elif node_type is argument_type:
                if (first := node.keyword) is None:
                    first = node.value
                else:
                    parents[node.value] = node
                    pending.append(node.value)
            elif node_type is call_type:
                for argument in node.args[::-1]:
                    parents[argument] = node
                    pending.append(argument)
                first = node.func
            elif node_type is line_type and len(node.body) == 1:
                first = node.body[0]
            elif node_type is target_type:
                first = node.target
            else:
                for field in _FIELDS[node_type]:
                    child = getattr(node, field)
                    if type(child) is tuple or type(child) is list:
                        for item in child[::-1]:
                            parents[item] = node
                            pending.append(item)
                    elif child is not None and child is not absent:
                        parents[child] = node
                        pending.append(child)
                node = pending.pop()
                continue
            parents[first] = node
            node = first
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
        end, first = self.end_of(start), bisect_left(nodes, start, key=number)
        return nodes[first : bisect_left(nodes, end, first, min(first + end - start, len(nodes)), key=number)]
