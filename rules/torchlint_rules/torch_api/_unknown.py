"""A name or keyword that the table of torch's names lacks, as TL710's parts hand it to one another."""

from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import CallSite
from torchlint.knowledge.torch_names import LOAD_KEYWORDS, Member, is_module, members


class Kind(Enum):
    NAME = auto()
    NOT_A_MODULE = auto()
    """`import torch.linalg.solve`."""
    FUNCTION_AS_MODULE = auto()
    """`from torch import dist`, and then `dist.barrier()`."""
    KEYWORD = auto()
    METHOD = auto()
    """Of a tensor."""


class Unknown(NamedTuple):
    kind: Kind
    word: cst.Name
    owner: str
    """The namespace that `word` was looked up in, or the function that it is given to."""
    known: Collection[str] = ()
    """What could stand in its place."""
    uses: tuple[cst.Attribute, ...] = ()
    """Where a function is used as a module."""

    @property
    def path(self) -> str:
        return f"{self.owner}.{self.word.value}"


def member_at(path: str) -> Member | None:
    module, _, name = path.rpartition(".")
    return members(module).get(name) if is_module(module) else None


def unknown_keywords(call: cst.Call, callee: str, member: Member | None) -> list[Unknown]:
    given = [argument.keyword for argument in call.args if argument.keyword]
    known = member.keywords if member and given else None
    if callee == "torch.load" and CallSite(call).omits("pickle_module", 2):
        known = sorted(LOAD_KEYWORDS)
    if known is None:
        return []
    return [
        Unknown(Kind.KEYWORD, word, callee, known) for word in given if word.value not in known and word.value[0] != "_"
    ]
