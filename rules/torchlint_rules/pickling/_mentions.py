"""Tells from the files' summaries alone that an imported name can't bring a kind of value, so that none is opened.

def make_gate():            # mentions `scaled`
    return scaled(2)
def scaled(factor):         # mentions a closure, which is a *maker*: `make_gate` is worth a search
    return lambda x: x * factor
"""

from collections.abc import Iterator

from torchlint.authoring import SemanticModel
from torchlint.knowledge.aliases import canonical
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.summaries import CLOSURE


class Mentions:
    def __init__(self, model: SemanticModel, makers: frozenset[str]) -> None:
        """`makers` are qualified names, or `CLOSURE`."""
        self._model = model
        self._makers = makers
        self._answers: dict[str, bool] = {}

    def leads_to_a_maker(self, qualified: str) -> bool:
        if qualified not in self._answers:
            self._search(qualified)
        return self._answers[qualified]

    def _search(self, start: str) -> None:
        seen, pending = {start}, [start]
        for name in pending:
            if name in self._makers or self._answers.get(name):
                self._answers[start] = True
                return
            fresh = [] if name in self._answers else sorted(set(self._mentioned_by(name)) - seen)
            seen.update(fresh)
            pending += fresh
        self._answers.update(dict.fromkeys(seen, False))

    def _mentioned_by(self, qualified: str) -> Iterator[str]:
        path, _, name = qualified.rpartition(IN_FILE)
        summary = self._model.project.summary(path) if path else None
        cls = self._model.classes.named(qualified) if summary and name in summary.classes else None
        # What a module makes for itself is found in the file of its class.
        if summary is None or (cls and cls.is_module):
            return
        for reference in summary.mentions.get(name.partition(".")[0], ()):
            for found in [CLOSURE] if reference == CLOSURE else self._model.names.resolve(reference, path):
                if found and (IN_FILE in found or (found := canonical(found)) in self._makers):
                    yield found
