"""Spares the rules the parts of a buffer in which they would again find nothing.

A top-level statement that an edit has left alone keeps its nodes. Its rules are run on it once with a model of its own,
which shows their *footprint*: all that they look at in the rest of the file. While that is unchanged, a rule that found
nothing there is not shown those nodes again. Every finding still comes from a run on the present text.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import libcst as cst

from torchlint.config.selection import is_plugin_code
from torchlint.engine.dispatch import Selection, check
from torchlint.engine.teardown import take_apart
from torchlint.lsp.project import EditorProject
from torchlint.lsp.stamps import Stamp
from torchlint.rule import Rule
from torchlint.semantic.model import SemanticModel
from torchlint.syntax.observing import Observer, observed
from torchlint.syntax.tree import SyntaxTree
from torchlint.workspace.footprints import footprint_in, is_whole, renewed
from torchlint.workspace.recording import Footprint, Recorder


class _Record(NamedTuple):
    footprint: Footprint | None = None
    silent: Mapping[type[Rule], frozenset[cst.CSTNode]] | None = None
    """None while edits keep touching the footprint, since working it out again would not pay."""


class Silence:
    """Serves one buffer at a time."""

    def __init__(self, project: EditorProject) -> None:
        self._project = project
        self._subject: object = None
        self._recorder = Recorder(project)
        """All that the records have asked of other files."""
        self._stamps: dict[str, Stamp] = {}
        self._records: dict[cst.CSTNode, _Record] = {}

    def screen(self, recorder: Recorder, model: SemanticModel, selection: Selection) -> Selection:
        """Leaves out what is known to be silent, and adds what that rests on to the lint's `recorder`."""
        subject = model.path, model.options, tuple(model.cells)
        if subject != self._subject or not self._project.still_gives(self._recorder.inputs, self._stamps):
            self._subject, self._recorder, self._records = subject, Recorder(self._project), {}
        earlier, self._records = self._records, {}
        tree, divisible = model.tree, _divisible(model.tree, selection)
        silent: dict[type[Rule], set[cst.CSTNode]] = defaultdict(set)
        for statement in tree.module.body:
            record = (
                _Record() if statement not in earlier else self._follow(earlier[statement], model, statement, divisible)
            )
            self._records[statement] = record
            for rule, nodes in (record.silent or {}).items():
                silent[rule] |= nodes
        self._stamps = self._project.stamps_of(self._recorder.inputs.opened)
        recorder.inputs.update(self._recorder.inputs)
        return {rule: [node for node in nodes if node not in silent[rule]] for rule, nodes in selection.items()}

    def _follow(self, record: _Record, model: SemanticModel, statement: cst.CSTNode, selection: Selection) -> _Record:
        if record.footprint and (now := renewed(record.footprint, model.tree)) != record.footprint:
            return _Record(now)
        if record.silent is not None:
            return record
        parts = {rule: model.tree.narrow(nodes, statement) for rule, nodes in selection.items()}
        return self._observe(model, {rule: nodes for rule, nodes in parts.items() if nodes})

    def _observe(self, whole: SemanticModel, selection: Selection) -> _Record:
        tree, seen, silent = whole.tree, Observer(), {}
        tree.is_observed = True
        model = None
        for rule, nodes in selection.items():
            with observed() as observer:
                model = model or SemanticModel(tree, whole.path, whole.options, self._recorder, whole.cells)
                findings = check(rule, model, nodes)
            if findings or is_whole(observer, tree):
                take_apart(model)  # What it has worked out would let the next rule depend on that unseen.
                model = None
            else:
                seen.functions |= observer.functions
                seen.searches[tree] |= observer.searches[tree]
                silent[rule] = frozenset(nodes)
        if model:
            take_apart(model)
        return _Record(footprint_in(tree, seen) if silent else None, silent)


def _divisible(tree: SyntaxTree, selection: Selection) -> Selection:
    """A rule that is shown the module may judge the file as a whole, and so may any plugin's."""
    return {
        rule: nodes
        for rule, nodes in selection.items()
        if nodes[0] is not tree.module and not is_plugin_code(rule.code)
    }
