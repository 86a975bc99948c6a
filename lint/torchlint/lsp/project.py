"""The project as the editor sees it: an open buffer stands in for its file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.lsp.stamps import OpenFiles, Stamp, identity, stamp
from torchlint.lsp.survey import Survey
from torchlint.source.mentions import Mention, mentions_in
from torchlint.workspace.modules import ModuleFinder
from torchlint.workspace.project import DiskProject
from torchlint.workspace.recording import Answer, Inputs, Question

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree


class EditorProject(DiskProject):
    """Outlives a lint. What it has worked out is kept for as long as the files behind it have their stamps."""

    def __init__(self, src: Sequence[Path]) -> None:
        super().__init__(src)
        self.src = src
        self._open_files: OpenFiles = {}
        self._identity = cache(identity)
        self._stamps: dict[str, Stamp] = {}
        self._stamps_of_trees: dict[str, Stamp] = {}
        self._kept_answers: dict[Question, tuple[Answer, dict[str, Stamp]]] = {}
        self._kept_mentions: dict[tuple[str, Mention], tuple[Stamp, frozenset[str]]] = {}
        self.survey = Survey(src, {})
        self._found_in_survey: dict[tuple[str, Mention, str], list[str]] = {}

    def renew(self, open_files: OpenFiles, edited: str | None = None) -> None:
        """Call it before each lint, since files change, come and go. For `edited`, see `Survey`."""
        self.modules = ModuleFinder(self.src)
        if not self.survey.may_serve(open_files, edited):
            self.survey, self._found_in_survey = Survey(self.src, open_files, edited), {}
        self._open_files = open_files
        self._identity.cache_clear()
        self._stamps, self._answers = {}, {}
        if edited:  # An import may have led back to it.
            self._forget_if_changed(edited)

    def dependencies(self, path: str, inputs: Inputs) -> dict[str, Stamp]:
        """The other files that a lint has read, and the folders of the libraries that it has looked for."""
        files = {self._identity(file): self._stamp(file) for file in inputs.opened | inputs.files}
        files.pop(self._identity(path), None)
        folders = {library + os.sep for folder, _ in inputs.installed for library in self.modules.libraries(folder)}
        return files | {folder: stamp(folder, {}) for folder in folders}

    def stamps_of(self, files: Iterable[str]) -> dict[str, Stamp]:
        return {file: self._stamp(file) for file in files}

    def still_gives(self, inputs: Inputs, opened: Mapping[str, Stamp]) -> bool:
        """Whether all that an earlier lint asked has the same answer. If so, the answers' own inputs are renewed."""
        installed = (self.modules.find_installed(*key) == found for key, found in inputs.installed.items())
        if self.stamps_of(opened) != opened or not self._finds_the_same(inputs) or not all(installed):
            return False
        for question, old in list(inputs.answers.items()):
            if (answer := self.answer(question)).digest != old:
                return False
            inputs.add(question, answer)
        return all(self.search(*key) == found for key, found in inputs.searches.items())

    def read(self, path: str) -> str | None:
        self._stamp(path)  # Before the text, so that a change in between shows later.
        buffer = self._open_files.get(self._identity(path))
        return buffer.text if buffer else super().read(path)

    def tree(self, path: str) -> SyntaxTree | None:
        self._forget_if_changed(path)
        return super().tree(path)

    def _forget_if_changed(self, path: str) -> None:
        if self._stamps_of_trees.get(path) != self._stamp(path):
            self._stamps_of_trees[path] = self._stamp(path)
            self.trees.forget(path)

    def search(self, path: str, kind: Mention, name: str) -> list[str] | None:
        if (files := self.survey.files_beside(path)) is None:
            return None
        if (path, kind, name) not in self._found_in_survey:
            found = [file for file, seen in files.items() if name in self._mentions_as_of(file, seen, kind)]
            self._found_in_survey[path, kind, name] = found
        return self._found_in_survey[path, kind, name]

    def _mentions_as_of(self, path: str, seen: Stamp, kind: Mention) -> frozenset[str]:
        kept = self._kept_mentions.get((path, kind))
        if kept is None or kept[0] != seen:
            kept = self._kept_mentions[path, kind] = seen, mentions_in(self._read_code(path), kind)
        return kept[1]

    def _find_answer(self, question: Question) -> Answer:
        answer, stamps = self._kept_answers.get(question) or (None, {})
        is_current = all(self._stamp(file) == old for file, old in stamps.items())
        if answer is None or not is_current or not self._finds_the_same(answer.inputs):
            answer = super()._find_answer(question)
            self._kept_answers[question] = answer, self.stamps_of(answer.inputs.opened | answer.inputs.files)
        return answer

    def _finds_the_same(self, inputs: Inputs) -> bool:
        """Facts search neither the libraries nor the project."""
        return all(self.modules.find(*key) == found for key, found in inputs.modules.items())

    def _stamp(self, path: str) -> Stamp:
        if path not in self._stamps:
            self._stamps[path] = stamp(self._identity(path), self._open_files)
        return self._stamps[path]
