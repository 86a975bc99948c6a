"""The project as the editor sees it: an open buffer stands in for its file."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, NamedTuple

from torchlint.source.mentions import Mention, mentions_in
from torchlint.workspace.declared_torch import may_declare
from torchlint.workspace.modules import ModuleFinder
from torchlint.workspace.project import DiskProject
from torchlint.workspace.recording import Answer, Inputs, Question
from torchlint.workspace.roots import ProjectRoots

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree


class OpenFile(NamedTuple):
    text: str
    revision: int
    """No two texts of one session share it."""


OpenFiles = Mapping[str, OpenFile]
"""By `identity`."""

Stamp = tuple[int, ...]
"""Changes when a file does, or when a folder gains or loses a file that may declare torch."""


def identity(path: str) -> str:
    """The same for all the names of one file."""
    return os.path.normcase(os.path.realpath(path))


def stamp(file: str, open_files: OpenFiles) -> Stamp:
    """`file` is an identity, or a folder with a separator at its end, of which any entry counts."""
    if file in open_files:
        return (open_files[file].revision,)
    try:
        status = Path(file).stat()
        if S_ISDIR(status.st_mode) and not file.endswith(os.sep):
            # Not its times, which each file that is saved in it would change.
            names = sorted(filter(may_declare, os.listdir(file)))  # noqa: PTH208
            return (zlib.crc32(os.fsencode("/".join(names))),)
    except (OSError, ValueError):
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def any_changed(stamps: Mapping[str, Stamp], open_files: OpenFiles) -> bool:
    return any(stamp(file, open_files) != old for file, old in stamps.items())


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
        self.searched: dict[str, Stamp] = {}
        """The files and folders that this lint's searches have looked through."""

    def renew(self, open_files: OpenFiles) -> None:
        """Call it before each lint, since files change, come and go."""
        self.modules, self.roots = ModuleFinder(self.src), ProjectRoots(self.src)
        self._open_files = open_files
        self._identity.cache_clear()
        self._stamps, self._answers, self.searched = {}, {}, {}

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
        if self._stamps_of_trees.get(path) != self._stamp(path):
            self._stamps_of_trees[path] = self._stamp(path)
            self.trees.forget(path)
        return super().tree(path)

    def search(self, path: str, kind: Mention, name: str) -> list[str] | None:
        files = self.roots.files_around(os.path.dirname(path))  # noqa: PTH120
        self.searched |= {entry: stamp(entry, {}) for entry in self.roots.consulted - self.searched.keys()}
        others = [file for file in files or () if self._identity(file) != self._identity(path)]
        self.searched |= {self._identity(file): self._stamp(file) for file in others}
        return None if files is None else [file for file in others if name in self.mentions(file, kind)]

    def mentions(self, path: str, kind: Mention) -> frozenset[str]:
        kept = self._kept_mentions.get((path, kind))
        if kept is None or kept[0] != self._stamp(path):
            kept = self._kept_mentions[path, kind] = self._stamp(path), mentions_in(self._read_code(path), kind)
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
