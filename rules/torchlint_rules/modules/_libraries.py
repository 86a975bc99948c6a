"""A file as it would be if the installed libraries, torch apart, were a part of its project."""

from collections.abc import Callable
from typing import Any

from torchlint.authoring import SemanticModel
from torchlint.semantic.resolve.project import Project


def with_libraries(model: SemanticModel) -> SemanticModel:
    """For `model.analysis`. It has the same nodes, but names and classes of its own. It is slow: ask it last."""
    return SemanticModel(model.tree, model.path, model.options, _WithLibraries(model.project, model.path), model.cells)


class _WithLibraries:
    """A project whose imports lead on into the libraries that are installed for the file at `path`."""

    reads_libraries = True

    def __init__(self, project: Project, path: str) -> None:
        self._project = project
        self._path = path
        self.find_installed, self.search, self.extract = project.find_installed, project.search, project.extract
        self.summary, self.tree, self.parse = project.summary, project.tree, project.parse

    def find_module(self, importer: str, module: str) -> str | None:
        found = self._project.find_module(importer, module)
        return found if found or module.startswith(".") else self._project.find_installed(self._path, module)

    def fact(self, path: str, asker: Callable[[Any, str], Any], subject: str, module_bases: frozenset[str]) -> None:
        """The project's facts were worked out without the libraries."""
