"""The conditions that keep code out of a captured graph.

    if torch.jit.is_tracing(): ...    # one of torch's *predicates*: the targets for which it holds are known
    if in_graph(): ...                # a project's own, which asks one of torch's
    if self.onnx_mode: ...            # a project's flag, known only by a word in its name

What the last two stand for isn't worked out, so they excuse both of their branches. A name never causes a finding.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.config.options import CaptureTarget
from torchlint.knowledge import capture
from torchlint.semantic.index.guards import Condition
from torchlint.syntax import nodes

Targets = frozenset[CaptureTarget]
ALL_TARGETS: Targets = frozenset(CaptureTarget)


class CaptureGuards:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._is_own_guard = cache(lambda test: model.flow.depends_on(test, self._speaks_of_capture))

    def running(self, node: cst.CSTNode, targets: Targets = ALL_TARGETS) -> Targets:
        """Those of `targets` under which the conditions around `node` let it run."""
        for condition in self._model.guards.around(node):
            targets &= self.allowed_by(condition)
        return targets

    def allowed_by(self, condition: Condition) -> Targets:
        test = condition.test
        origins = self._model.origins(test) if isinstance(test, cst.Name) else [test]
        if len(origins) == 1 and (asked := self._model.call_to(origins[0], capture.PREDICATES)):
            true_under = frozenset(map(CaptureTarget, capture.PREDICATES[asked.qualified]))
            return true_under if condition.holds else ALL_TARGETS - true_under
        if nodes.last_name(test) == "training" and condition.holds:
            # Traces and exports are made for inference.
            return frozenset({CaptureTarget.COMPILE})
        return frozenset() if self._is_own_guard(test) else ALL_TARGETS

    def _speaks_of_capture(self, node: cst.BaseExpression) -> bool:
        if isinstance(node, cst.Name):
            return not capture.FLAG_WORDS.isdisjoint(_words(node.value))
        return isinstance(node, cst.Call) and not node.args and self._asks_a_predicate(node)

    def _asks_a_predicate(self, call: cst.Call) -> bool:
        helper = self._model.calls.callees(call).only
        if helper is None:
            return False
        home = self._model.file_of(helper.function)
        asked = (home.call_to(inner, capture.PREDICATES) for inner in home.tree.nodes(cst.Call, helper.function))
        return any(capture.PREDICATES[site.qualified] for site in asked if site)


def _words(identifier: str) -> Iterator[str]:
    """`is_onnx2`, `isOnnx` and `ONNXMode` all have the word `onnx`."""
    for run in "".join(letter if letter.isalpha() else " " for letter in identifier).split():
        humps = (at for at in range(1, len(run)) if run[at].isupper() and not run[at - 1 : at + 2].isupper())
        yield from (run[start:end].lower() for start, end in pairwise((0, *humps, len(run))))
