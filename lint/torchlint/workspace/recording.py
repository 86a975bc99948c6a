"""Notes all that an analysis asks of the project, so that its result can be believed for as long as that holds.

An analysis *opens* some files, and then depends on what it has seen of them. Of others it only asks a *question*, such
as what a file exports, and then depends on the answer alone. An answer has inputs of its own: while they hold, so does
the answer.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from torchlint.source.mentions import Mention
from torchlint.summaries import ModuleSummary

if TYPE_CHECKING:
    from torchlint.syntax.tree import SyntaxTree
    from torchlint.workspace.project import DiskProject

SUMMARISE = "torchlint.semantic.resolve.exports:summarise"
_folder_of = cache(os.path.dirname)


class Question(NamedTuple):
    asker: str
    """The function that works the answer out, as `module:name`."""
    path: str
    subject: str | None = None
    """The name in that file which a fact is about. Without one, the question is about the file's tree."""
    module_bases: str = ""


class Footprint(NamedTuple):
    """The part of a file that an analysis has seen: see `footprints`."""

    bodies: list[int]
    """The outermost functions whose bodies were entered, by their places in the file's order."""
    searches: list[tuple[str, str, int, int]]
    """A method of the tree, the word or type of node that it was given, and the range of bodies that it searched."""
    digest: str


@dataclass
class Inputs:
    opened: set[str] = field(default_factory=set)
    footprints: dict[str, Footprint] = field(default_factory=dict)
    """Of those that were opened, but not seen whole."""
    answers: dict[Question, str] = field(default_factory=dict)
    """The digest of each."""
    files: set[str] = field(default_factory=set)
    """Those that were opened for the answers, whose look-ups are among `modules`."""
    modules: dict[tuple[str, str], str | None] = field(default_factory=dict)
    installed: dict[tuple[str, str], str | None] = field(default_factory=dict)
    searches: dict[tuple[str, Mention, str], list[str] | None] = field(default_factory=dict)
    has_gaps: bool = False
    """Whether a file could not be read or parsed."""

    def add(self, question: Question, answer: Answer) -> None:
        self.answers[question] = answer.digest
        self.files |= answer.inputs.opened
        self.files |= answer.inputs.files
        self.modules |= answer.inputs.modules
        self.has_gaps |= answer.inputs.has_gaps and (question.subject is not None or question.asker == SUMMARISE)

    def update(self, other: Inputs) -> None:
        """But for the footprints."""
        self.opened |= other.opened
        self.answers |= other.answers
        self.files |= other.files
        self.modules |= other.modules
        self.installed |= other.installed
        self.searches |= other.searches
        self.has_gaps |= other.has_gaps


class Answer(NamedTuple):
    value: Any
    """Made of JSON's types. None if there is no answer."""
    digest: str
    inputs: Inputs


class Recorder:
    """The project as one analysis sees it.

    One that is `for_an_answer` is given no facts, so those form no cycles. It sees no library, and searches nothing.
    """

    reads_libraries = False

    def __init__(self, project: DiskProject, *, for_an_answer: bool = False) -> None:
        self._project = project
        self._is_for_an_answer = for_an_answer
        self.inputs = Inputs()
        self.trees: dict[str, SyntaxTree] = {}
        """Of the files that were opened."""

    def find_module(self, importer: str, module: str) -> str | None:
        key = _folder_of(importer), module
        if key not in self.inputs.modules:
            self.inputs.modules[key] = self._project.modules.find(*key)
        return self.inputs.modules[key]

    def find_installed(self, importer: str, module: str) -> str | None:
        if self._is_for_an_answer:
            return None
        key = _folder_of(importer), module
        found = self.inputs.installed[key] = self._project.modules.find_installed(*key)
        return found

    def search(self, path: str, kind: Mention, name: str) -> list[str] | None:
        if self._is_for_an_answer:
            return None
        if (path, kind, name) not in self.inputs.searches:
            self.inputs.searches[path, kind, name] = self._project.search(path, kind, name)
        return self.inputs.searches[path, kind, name]

    def extract(self, path: str, extractor: Callable[[SyntaxTree], Any]) -> Any:
        return self._ask(Question(_name_of(extractor), path))

    def summary(self, path: str) -> ModuleSummary | None:
        summary: ModuleSummary | None = self._ask(Question(SUMMARISE, path))
        return summary

    def fact(self, path: str, asker: Callable[[Any, str], Any], subject: str, module_bases: frozenset[str]) -> Any:
        question = Question(_name_of(asker), path, subject, " ".join(sorted(module_bases)))
        return None if self._is_for_an_answer else self._ask(question)

    def tree(self, path: str) -> SyntaxTree | None:
        self.inputs.opened.add(path)
        tree = self._project.tree(path)
        self.inputs.has_gaps |= tree is None
        if tree:
            self.trees[path] = tree
        return tree

    def parse(self, path: str, text: str) -> SyntaxTree:
        return self._project.trees.linted(path, text)

    def _ask(self, question: Question) -> Any:
        answer = self._project.answer(question)
        if question not in self.inputs.answers:
            self.inputs.add(question, answer)
        return answer.value


def _name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__}:{function.__name__}"
