"""What the releases show about one name, added up."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Member:
    keywords: set[str] = field(default_factory=set)
    has_signature: bool = False
    """Whether some release lists all of its keywords. A stub may leave some out."""
    takes_any_keyword: bool = False
    is_native: bool = False
    """Whether it is a function of torch's C++ core in some release."""
    is_python: bool = False
    """Whether it is a function or class that is written in Python in some release."""
    is_object: bool = False
    """Whether it is neither a function nor a module in some release, and so has attributes of its own."""

    def add(self, other: "Member") -> None:
        self.keywords |= other.keywords
        self.has_signature |= other.has_signature
        self.takes_any_keyword |= other.takes_any_keyword
        self.is_native |= other.is_native
        self.is_python |= other.is_python
        self.is_object |= other.is_object


Namespaces = defaultdict[str, defaultdict[str, Member]]
"""The members of each module, and of the classes whose methods the table lists."""


def no_namespaces() -> Namespaces:
    return defaultdict(lambda: defaultdict(Member))


def is_public(dotted: str) -> bool:
    return all(part.isidentifier() and part[0] != "_" for part in dotted.split("."))
