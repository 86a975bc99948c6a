"""What one file offers to the files that import it. Plain data that depends on that file's text alone."""

from typing import Any, NamedTuple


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

    @classmethod
    def from_json(cls, stored: Any) -> "ModuleSummary":
        names, star_imports, classes = stored
        return cls(names, star_imports, {name: ClassSummary(*described) for name, described in classes.items()})
