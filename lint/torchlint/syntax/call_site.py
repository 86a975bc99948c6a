"""The arguments of a call."""

from operator import attrgetter
from typing import NamedTuple

import libcst as cst

from torchlint.syntax import nodes

_STAR = attrgetter("star")


class CallSite(NamedTuple):
    node: cst.Call
    qualified: str = ""

    @property
    def name(self) -> str:
        """The callee as the user wrote it, or its last part if it is no plain name."""
        return nodes.dotted(self.node.func) or nodes.last_name(self.node.func) or "the call"

    @property
    def positional(self) -> list[cst.Arg]:
        """The arguments whose positions are known: those before any `*args`."""
        found = []
        for argument in self.node.args:
            if argument.star == "*":
                break
            if argument.keyword is None and not argument.star:
                found.append(argument)
        return found

    @property
    def has_star_args(self) -> bool:
        return "*" in map(_STAR, self.node.args)

    @property
    def has_star_kwargs(self) -> bool:
        return "**" in map(_STAR, self.node.args)

    def find(self, keyword: str | None, position: int | None = None) -> cst.Arg | None:
        for argument in self.node.args:
            if argument.keyword and argument.keyword.value == keyword:
                return argument
        positional = self.positional if position is not None else []
        return positional[position] if position is not None and position < len(positional) else None

    def value(self, keyword: str | None, position: int | None = None) -> cst.BaseExpression | None:
        argument = self.find(keyword, position)
        return argument.value if argument else None

    def omits(self, keyword: str, position: int | None = None) -> bool:
        """Whether the argument is surely not given. Without `position`, it is taken to be keyword-only."""
        if self.has_star_kwargs or (position is not None and self.has_star_args):
            return False
        return self.find(keyword, position) is None
