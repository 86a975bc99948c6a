"""What has become of torch's API. The facts are in `torch_api.tsv`, and `docs/torch-versions.md` explains them."""

from collections.abc import Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple

Version = tuple[int, int]

TABLE = Path(__file__).with_name("torch_api.tsv")
NEWEST_TORCH: Version = (2, 13)
METHOD = "torch.Tensor."
_FIRST_VISION_FOR_TORCH_2 = 15


class Status(Enum):
    REMOVED = "removed"
    WARNS = "warns"
    DISCOURAGED = "discouraged"
    PRIVATE = "private"
    EXCLUDED = "excluded"


class Fact(NamedTuple):
    """A row of the table. An empty cell is unknown, or does not apply."""

    symbol: str
    when: str = ""
    status: str = ""
    deprecated: str = ""
    removed: str = ""
    replacement: str = ""
    since: str = ""
    fix: str = ""
    parameters: str = ""
    also: str = ""
    note: str = ""

    @property
    def package(self) -> str:
        """The one whose versions the row counts in."""
        return "torchvision" if self.symbol.startswith("torchvision.") else "torch"

    @property
    def paths(self) -> list[str]:
        return [self.symbol, *self.also.split()]

    @property
    def is_method(self) -> bool:
        return self.symbol.startswith(METHOD)

    @property
    def is_about_calls(self) -> bool:
        """Whether the name itself is fine, and only a way of calling it is not."""
        return self.when not in ("", "module")

    @property
    def dating(self) -> str:
        """What follows "deprecated" in a message."""
        return f" since {self.package} {self.deprecated}" if self.deprecated else ""

    def position(self, parameter: str) -> int | None:
        parameters = self.parameters.split()
        return parameters.index(parameter) if parameter in parameters else None

    def is_gone_in(self, torch: Version) -> bool:
        return self.status == Status.REMOVED.value and torch >= self._with_torch(self.removed)

    def can_be_followed_in(self, torch: Version) -> bool:
        return torch >= self._with_torch(self.since or self.deprecated or self.removed)

    def _with_torch(self, version: str) -> Version:
        """The release of torch that goes with one of the row's versions. The newest stands for an unknown one."""
        if not version:
            return NEWEST_TORCH
        major, minor = map(int, version.split("."))
        if self.package == "torch":
            return major, minor
        return (2, minor - _FIRST_VISION_FOR_TORCH_2) if minor >= _FIRST_VISION_FOR_TORCH_2 else (1, minor - 1)


@cache
def facts() -> list[Fact]:
    return [Fact(*row.split("\t")) for row in TABLE.read_text(encoding="utf-8").splitlines()[1:]]


@cache
def facts_by_word(status: Status) -> Mapping[str, list[Fact]]:
    """By the last part of their symbols. Of several facts about one symbol, the first that applies counts."""
    by_word: dict[str, list[Fact]] = {}
    for fact in facts():
        if fact.status == status.value:
            by_word.setdefault(fact.symbol.rpartition(".")[2], []).append(fact)
    return by_word
