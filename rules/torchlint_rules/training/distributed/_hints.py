"""Signs that a value may depend on the rank, or on there being several processes.

They go by the names of all that it is computed from. That proves nothing, so they mostly serve to keep a rule quiet.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import distributed
from torchlint.semantic.dataflow.search import Place
from torchlint.syntax import nodes
from torchlint_rules.training.distributed._mentions import is_named_with
from torchlint_rules.training.distributed._rank_sources import rank_source

_BUDGET = 200


class Hints:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def is_about_the_group(self, test: Place) -> bool:
        """Whether it seems to ask if there are several processes."""
        return any(is_named_with(part.node, distributed.GROUP_WORDS) for part in self.ingredients(test))

    def may_differ(self, value: Place) -> bool:
        """Whether it may not be the same on all ranks: a part of it is a rank, or is assigned under a test of one."""
        for part in self.ingredients(value):
            home = self._model.file_of(part.node)
            tests = [test for test, _ in home.guards.around(part.node)] if part.binding else []
            tested = (piece for test in tests for piece in self.ingredients(part.then(test, ())))
            if self.is_like_a_rank(part) or any(map(self.is_like_a_rank, tested)):
                return True
        return False

    def is_like_a_rank(self, place: Place) -> bool:
        if nodes.string_value(place.node) in (*distributed.RANK_ATTRIBUTES, "rank"):  # As in `config.get("rank")`.
            return True
        return rank_source(self._model, place) is not None or is_named_with(place.node, distributed.RANK_WORDS)

    def ingredients(self, value: Place) -> Iterator[Place]:
        start = Place(value.node, frame=value.frame)
        return iter(self._model.flow.backward(start, through=self._parts, callers=True, budget=_BUDGET))

    def _parts(self, place: Place) -> list[cst.BaseExpression]:
        """Those of a test, a sum or a text. What torch computes is the same on each rank, or meant to be."""
        home = self._model.file_of(place.node)
        match node := place.node:
            case cst.BinaryOperation() | cst.BooleanOperation():
                return [node.left, node.right]
            case cst.UnaryOperation():
                return [node.expression]
            case cst.Comparison():
                return [node.left, *(link.comparator for link in node.comparisons)]
            case cst.IfExp():
                return [node.test]
            case cst.Tuple() if not place.path:
                return [element.value for element in node.elements]
            case cst.FormattedString() | cst.ConcatenatedString():
                return [part.expression for part in home.tree.walk(node, cst.FormattedStringExpression)]
            case cst.Call() if not place.path and _builds_text_or_number(home, node):
                receivers = [node.func.value] if isinstance(node.func, cst.Attribute) else []
                return [*receivers, *(argument.value for argument in node.args)]
        return []


def _builds_text_or_number(model: SemanticModel, call: cst.Call) -> bool:
    name = model.names.qualified(call.func) or ""
    is_method = not name and CallSite(call).name.rpartition(".")[2] in ("format", "join", "joinpath", "replace", "get")
    return is_method or name.startswith(("builtins.", "os.", "pathlib.", "posixpath."))
