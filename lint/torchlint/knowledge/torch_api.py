"""What has become of torch's API. The facts are in `torch_api.tsv`, and `docs/torch-versions.md` explains them."""

from collections.abc import Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple

Version = tuple[int, int]

TABLE = Path(__file__).with_name("torch_api.tsv")
NEWEST_TORCH: Version = (2, 16)
"""The newest that the table was checked against."""
PINNED_TORCH: Version = (2, 13)
"""The one that the tests run. A row without versions is known to hold from here on."""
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
    withdrawn: str = ""
    removed: str = ""
    replacement: str = ""
    since: str = ""
    fix: str = ""
    fix_needs: str = ""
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
    def fix_caveat(self) -> str:
        """`unsafe`; `eager` for a replacement that TorchScript can't compile; or nothing."""
        first = self.fix.partition(" ")[0]
        return first if first in ("unsafe", "eager") else ""

    @property
    def fix_form(self) -> str:
        return self.fix.removeprefix(self.fix_caveat).lstrip()

    @property
    def dating(self) -> str:
        """What follows "deprecated" in a message."""
        return f" since {self.package} {self.deprecated}" if self.deprecated else ""

    @property
    def failing_releases(self) -> str:
        return f"{self.package} {self.removed} and later"

    def position(self, parameter: str) -> int | None:
        parameters = self.parameters.split()
        return parameters.index(parameter) if parameter in parameters else None

    @property
    def deprecated_in(self) -> Version | None:
        return self._with_torch(self.deprecated) if self.deprecated else None

    @property
    def removed_in(self) -> Version | None:
        return self._with_torch(self.removed) if self.removed else None

    @property
    def advised_from(self) -> Version:
        """The oldest torch on which the row's advice is known to work."""
        version = self.since or self.deprecated or self.removed
        return self._with_torch(version) if version else PINNED_TORCH

    @property
    def fix_works_from(self) -> Version:
        return parse_version(self.fix_needs) if self.fix_needs else self.advised_from

    def is_withdrawn_in(self, torch: Version) -> bool:
        """Whether torch has taken the deprecation back."""
        return bool(self.withdrawn) and self._with_torch(self.withdrawn) <= torch

    def _with_torch(self, version: str) -> Version:
        release = parse_version(version)
        return release if self.package == "torch" else torch_for_vision(release)


def parse_version(text: str) -> Version:
    major, minor = text.split(".")[:2]
    return int(major), int(minor)


def torch_for_vision(release: Version) -> Version:
    """The torch that was released with a version of torchvision."""
    minor = release[1]
    return (2, minor - _FIRST_VISION_FOR_TORCH_2) if minor >= _FIRST_VISION_FOR_TORCH_2 else (1, minor - 1)


@cache
def facts() -> list[Fact]:
    return [Fact(*row.split("\t")) for row in TABLE.read_text(encoding="utf-8").splitlines()[1:]]


@cache
def facts_by_word(status: Status) -> Mapping[str, list[Fact]]:
    """By the last part of their symbols. Of several facts about one symbol, the first that applies counts.

    What was lately removed is listed both as removed and under the status that it had until then.
    """
    by_word: dict[str, list[Fact]] = {}
    for fact in facts():
        if fact.status == status.value or (status is Status.REMOVED and fact.removed):
            by_word.setdefault(fact.symbol.rpartition(".")[2], []).append(fact)
    return by_word
