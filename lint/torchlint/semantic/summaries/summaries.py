"""The summaries that rules ask for."""

from collections.abc import Iterable

import libcst as cst

from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.summaries.effects import BUDGET, Effects, EffectSummaries, Enters
from torchlint.semantic.summaries.results import Produced, produced_by
from torchlint.semantic.summaries.weights import Weights


class Summaries:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file
        self.weights = file.analysis(Weights)

    def effects_within(self, code: cst.CSTNode, *, enters: Enters | None = None, budget: int = BUDGET) -> Effects:
        """The calls that running a statement, block or expression makes."""
        return self._file.analysis(EffectSummaries).within(code, enters, budget)

    def effects_of(self, calls: Iterable[cst.Call], *, enters: Enters | None = None) -> Effects:
        return self._file.analysis(EffectSummaries).of_calls(calls, enters)

    def produced_by(self, call: cst.Call) -> list[Produced]:
        """What a call into another file returns, or returns a container of, that is made there."""
        return produced_by(self._file, call)
