"""Reads the files that a file imports, and searches the rest of its project. Users' code is never run."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchlint.config.options import LintOptions
from torchlint.engine.stack import on_deep_stack
from torchlint.source.documents import Unreadable
from torchlint.source.encodings import ScriptFile
from torchlint.source.mentions import Mention, mentions_in, needed_text
from torchlint.source.notebooks import NotebookFile
from torchlint.source.text import SourceError
from torchlint.workspace.modules import ModuleFinder
from torchlint.workspace.recording import Answer, Question, Recorder
from torchlint.workspace.roots import ProjectRoots
from torchlint.workspace.spellings import Spellings
from torchlint.workspace.store import digest
from torchlint.workspace.trees import TreeCache

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree

_LARGEST_FILE = 4 << 20
# Up to so many searches of a kind, it is quicker to index only the files that have the name.
_FEW_SEARCHES, _FILES_FOR_EACH_SEARCH = 10, 20


class DiskProject:
    """Remembers what it has seen, so it serves one run. An analysis sees it through a `Recorder`.

    `src` are import roots beyond those that the layout shows.
    """

    def __init__(self, src: Sequence[Path] = ()) -> None:
        self.modules = ModuleFinder(src)
        self.roots = ProjectRoots(src)
        self._mentions: dict[Mention, dict[str, frozenset[str]]] = {kind: {} for kind in Mention}
        self._searches = Counter[Mention]()
        self._found: dict[tuple[int, Mention, str], list[str]] = {}
        self._spellings = Spellings(self._read_bytes)
        self._answers: dict[Question, Answer] = {}
        self.trees = TreeCache()

    def search(self, path: str, kind: Mention, name: str) -> list[str] | None:
        found = self._search_around(os.path.dirname(path), kind, name)
        return None if found is None else [file for file in found if file != path]

    def _search_around(self, folder: str, kind: Mention, name: str) -> list[str] | None:
        if (files := self.roots.files_around(folder)) is None:
            return None
        key = id(files), kind, name  # `roots` keeps each listing alive, and hashing one would take long.
        if key not in self._found:
            self._found[key] = self._search_among(files, kind, name)
        return self._found[key]

    def _search_among(self, files: tuple[str, ...], kind: Mention, name: str) -> list[str]:
        self._searches[kind] += 1
        if self._searches[kind] <= max(_FEW_SEARCHES, len(files) // _FILES_FOR_EACH_SEARCH):
            files = tuple(self._spellings.files_with(needed_text(name, kind), files))
        return [file for file in files if name in self.mentions(file, kind)]

    def mentions(self, path: str, kind: Mention) -> frozenset[str]:
        known = self._mentions[kind]
        if path not in known:
            known[path] = mentions_in(self._read_code(path), kind)
        return known[path]

    def answer(self, question: Question) -> Answer:
        if (known := self._answers.get(question)) is None:
            known = self._answers[question] = self._find_answer(question)
        return known

    def tree(self, path: str) -> SyntaxTree | None:
        return self.trees.imported(path, self.read)

    def read(self, path: str) -> str | None:
        data = self._read_bytes(path)
        try:
            return None if data is None else ScriptFile(data).document.text
        except Unreadable:
            return None

    def _read_code(self, path: str) -> str:
        """Of a script or a notebook. Empty if there is none that could run."""
        if not path.endswith(".ipynb"):
            return self.read(path) or ""
        try:
            cells = NotebookFile(self._read_bytes(path) or b"").document.cells
        except Unreadable:
            return ""
        return "\n".join(cell.text for cell in cells.values())

    def _read_bytes(self, path: str) -> bytes | None:
        try:
            if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_FILE:
                return None
            with open(path, "rb") as file:
                return file.read()
        except OSError:
            return None

    def _find_answer(self, question: Question) -> Answer:
        recorder = Recorder(self, for_an_answer=True)
        value = on_deep_stack(lambda: _work_out(question, recorder))
        return Answer(value, digest(json.dumps([value, recorder.inputs.has_gaps]).encode()), recorder.inputs)


def _work_out(question: Question, project: Recorder) -> Any:
    from torchlint.engine.teardown import take_apart
    from torchlint.semantic.model import SemanticModel
    from torchlint.syntax.observing import observed
    from torchlint.workspace.footprints import footprints

    module, _, name = question.asker.partition(":")
    asker = getattr(import_module(module), name)
    if (tree := project.tree(question.path)) is None:
        return None
    try:
        with observed() as observer:  # Whoever asks sees the answer alone.
            if question.subject is None:
                return asker(tree)
            options = LintOptions(frozenset(), module_bases=frozenset(question.module_bases.split()))
            model = SemanticModel(tree, question.path, options, project)
            fact = asker(model, question.subject)
        project.inputs.footprints = footprints(observer, project.trees)
        take_apart(model)
        return fact
    except (SourceError, RecursionError):
        return None
