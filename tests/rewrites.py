"""Harmless ways of getting the value of `a` into `b`, and a rewriter that puts them into a program."""

import ast

PRELUDE = """\
import functools
import typing
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import helpers
from helpers import FarBox, far_pair, far_same


@dataclass
class Box:
    item: object
    note: str = ""


class Row(typing.NamedTuple):
    number: int
    item: object


Couple = namedtuple("Couple", "left right")


class Holder:
    def __init__(self, item):
        self.item = item

    def get(self):
        return self.item

    @staticmethod
    def same(value):
        return value


def same(value):
    return value


def twice(value):
    result = same(value)
    return same(result)


def last(*values):
    return values[-1]


def named(**values):
    return values["item"]


def second(_, value=None):
    return value

"""

HELPERS = """\
from dataclasses import dataclass


@dataclass
class FarBox:
    item: object


def far_same(value):
    return value


def far_pair(value):
    return 1, far_same(value)
"""
"""The text of `helpers.py`."""

WAYS = {
    "alias": "b = a",
    "chain": "_c = _d = a\nb = _d",
    "annotated": "b: object = a",
    "brackets": "b = (\n    a\n)",
    "walrus": "(b := a)",
    "pair": "b, _k = a, 1",
    "tuple": "_p = (a, 1)\nb, _k = _p",
    "nested tuple": "_p = (0, (a, 1))\n_j, (b, _k) = _p",
    "starred": "_p = (a, 1, 2)\nb, *_k = _p",
    "list": "_p = [a]\nb = _p[0]",
    "append": "_p = []\n_p.append(a)\nb = _p[0]",
    "pop": "_p = [a]\nb = _p.pop()",
    "copied list": "b = list((a, 1))[0]",
    "next": "b = next(iter([a]))",
    "comprehension": "b = [_v for _v in [a]][0]",
    "loop": "for b in [a]:\n    pass",
    "dict": "_p = {'k': a, 'n': 1}\nb = _p['k']",
    "dict call": "_p = dict(k=a)\nb = _p['k']",
    "dict store": "_p = {}\n_p['k'] = a\nb = _p['k']",
    "dict get": "b = {'k': a}.get('k')",
    "dict spread": "_p = {'k': a}\nb = {**_p, 'n': 1}['k']",
    "choice": "b = a if flag else a",
    "branches": "if flag:\n    b = a\nelse:\n    b = a",
    "try": "try:\n    b = a\nfinally:\n    pass",
    "cast": "b = typing.cast(object, a)",
    "helper": "b = same(a)",
    "keyword": "b = second(0, value=a)",
    "two helpers": "b = twice(a)",
    "aliased helper": "_f = same\nb = _f(a)",
    "partial": "b = functools.partial(second, 0)(a)",
    "star parameter": "b = last(1, a)",
    "keywords parameter": "b = named(item=a)",
    "star argument": "_p = (0, a)\nb = second(*_p)",
    "lambda": "b = (lambda _v: _v)(a)",
    "closure": "def _get():\n    return a\nb = _get()",
    "static method": "b = Holder.same(a)",
    "imported helper": "b = far_same(a)",
    "helper of a module": "b = helpers.far_same(a)",
    "imported pair": "_k, b = far_pair(a)",
    "dataclass": "b = Box(a).item",
    "dataclass variable": "_p = Box(note='', item=a)\nb = _p.item",
    "imported dataclass": "b = FarBox(a).item",
    "named tuple": "b = Row(1, a).item",
    "unpacked named tuple": "_k, b = Couple(1, a)",
    "namespace": "b = SimpleNamespace(item=a).item",
    "attribute store": "_p = SimpleNamespace()\n_p.item = a\nb = _p.item",
    "object": "b = Holder(a).item",
    "getter": "b = Holder(a).get()",
}


def _is_worth_routing(node):
    return not isinstance(node, ast.Starred | ast.Yield | ast.YieldFrom | ast.Await | ast.Slice)


def _routable(tree):
    """Each simple statement outside class bodies, with the slot of its value, or of an operand or argument of that."""
    for holder in ast.walk(tree):
        for field in ("body", "orelse"):
            block = getattr(holder, field, None)
            if isinstance(holder, ast.ClassDef) or not isinstance(block, list):
                continue
            for statement in block:
                is_simple = isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr)
                value = statement.value if is_simple else None
                slots = [] if value is None or isinstance(statement, ast.Expr) else [(vars(statement), "value")]
                if isinstance(value, ast.BinOp):
                    slots += [(vars(value), "left"), (vars(value), "right")]
                elif isinstance(value, ast.Call) and not (
                    isinstance(value.func, ast.Name) and value.func.id == "super"
                ):
                    slots += [(value.args, index) for index in range(len(value.args))]
                    slots += [(vars(keyword), "value") for keyword in value.keywords if keyword.arg]
                yield from ((block, statement, *slot) for slot in slots if _is_worth_routing(slot[0][slot[1]]))


def rewritten(source, chance):
    """`source` with one expression sent on a harmless way before it is used, and what was done. None if it has none."""
    tree = ast.parse(source)
    if not (places := list(_routable(tree))):
        return None
    block, statement, slots, slot = chance.choice(places)
    name = chance.choice(list(WAYS))
    description = ast.unparse(slots[slot]), name, f"line {statement.lineno}"
    way = ast.parse(f"a = {ast.unparse(slots[slot])}\n{WAYS[name]}")
    for node in ast.walk(way.body[0].targets[0]), *map(ast.walk, way.body[1:]):
        for variable in node:
            if isinstance(variable, ast.Name) and variable.id in ("a", "b"):
                variable.id = f"routed_{variable.id}"
    slots[slot] = ast.Name("routed_b")
    block[block.index(statement) : block.index(statement)] = way.body
    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    tree.body = [
        *futures,
        *ast.parse(f"{PRELUDE}flag = helpers.decide()").body,
        *(n for n in tree.body if n not in futures),
    ]
    return ast.unparse(tree) + "\n", description


def with_a_helper_moved(source):
    """For each function that needs only the file's imports: its name, the file without it, and `moved.py`."""
    tree = ast.parse(source)
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        rest = [node for node in tree.body if node is not function and node not in imports]
        names = [node for statement in rest for node in ast.walk(statement) if isinstance(node, ast.Name)]
        bound = {getattr(node, "name", None) for node in rest} | {
            name.id
            for statement in rest
            if isinstance(statement, ast.Assign)
            for name in ast.walk(statement)
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
        }
        needed = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        if any(name.id == function.name for name in names) and needed.isdisjoint(bound) and function.name not in bound:
            remaining = [*imports, *ast.parse(f"from moved import {function.name}").body, *rest]
            yield (
                function.name,
                *(ast.unparse(ast.Module(body, [])) + "\n" for body in (remaining, [*imports, function])),
            )
