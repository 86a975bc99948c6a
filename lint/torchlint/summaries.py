"""What one file offers to the files that import it. Plain data that depends on that file's text alone."""

from typing import NamedTuple

CLOSURE = "<closure>"
"""Among a name's mentions, any lambda or nested function."""


class ClassSummary(NamedTuple):
    bases: list[str]
    """References, as in `ModuleSummary`. An empty one stands for a base that is computed."""
    members: list[str]
    """The methods and attributes that its body defines."""


class ModuleSummary(NamedTuple):
    """A reference is `module:attribute.path` as imported, leading dots and all, or `:name` for the file's own."""

    names: dict[str, list[str]]
    """Each module-level name, with what it may refer to."""
    star_imports: list[str]
    classes: dict[str, ClassSummary]
    mentions: dict[str, list[str]]
    """For each module-level name, references to all that the code which defines or may fill it speaks of."""
