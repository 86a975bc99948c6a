"""Searches of the project for any of several names."""

from collections.abc import Iterable

from torchlint.authoring import SemanticModel
from torchlint.source.mentions import Mention


def files_mentioning(model: SemanticModel, kind: Mention, words: Iterable[str]) -> set[str]:
    """The project's other files that may mention one of them so. None of them, in a project too large to search."""
    return {path for word in words for path in model.project.search(model.path, kind, word) or ()}
