"""The names that a text may mention, and how, found without parsing it. They are the keys of the project's index.

Comments and strings count as code, so there may be too many names. That only costs a look at the file, or a finding.
"""

import re
from enum import Enum


class Mention(Enum):
    BASE = "base"
    """In the header of a class, or renamed by an import or a top-level assignment."""
    CAPITALISED = "capitalised"
    """Anywhere, for a name that starts as a class's does."""
    ATTRIBUTE = "attribute"
    """`anything.name`, but for `self.name`."""
    INHERITED = "inherited"
    """`self.name`, in a text that neither assigns it nor defines a function of that name."""
    CALLED = "called"
    """Before an opening bracket: `name(...)` or `anything.name(...)`."""
    STORE = "store"
    """The same as the target of an assignment."""
    SET_BY_NAME = "set by name"
    """As a string in a call of `setattr`, `register_buffer` or the like."""
    STRING = "string"
    """As a whole string, or as a part of a dotted one such as the key of a checkpoint."""

    __hash__ = object.__hash__  # Enum's own is written in Python.


_NOT_OF_SELF = r"\.(?<!\bself\.)"
_PATTERNS = {
    Mention.BASE: (
        r"class[ \t]+\w+[ \t]*(?:\[[^\n]*?\][ \t]*)?\(([^:]{0,2000})",
        r"import[ \t]*(?=[^#\n]* as |\([^)]{0,20000} as )(\([^)]*|[^\n]*)",
        r"\n\w+ *= *([\w.]+)[ \t\r]*(?=[#\n])",
    ),
    Mention.CAPITALISED: (r"([A-Z]\w*)",),
    Mention.ATTRIBUTE: (_NOT_OF_SELF + r"(\w+)",),
    Mention.INHERITED: (r"self\.(\w+)",),
    Mention.STORE: (
        _NOT_OF_SELF + r"(\w+)\b(?=(?: *:[^=\n]{1,200}|[,)\]][\w.,*()\[\] ]{0,200} |(?:,[\w.]+)* *)=[^=])",
    ),
    Mention.SET_BY_NAME: tuple(
        setter + r"""\w*\((?!\s*self,)(?:[^"'\n]*,)?\s*(?:name=)?["'](\w+)"""
        for setter in ("setattr", r"\.register_(?<!\bself\.register_)", r"\.add_module(?<!\bself\.add_module)")
    ),
    Mention.STRING: (r"""["']([\w.{}%*]+)(?=["'])""",),
}
_OWN = (r"self\.(\w+) *=[^=]", r"def (\w+)")
_AROUND_A_NAME = {Mention.CALLED: "{}(", Mention.ATTRIBUTE: ".{}", Mention.STORE: ".{}", Mention.INHERITED: "self.{}"}
_WORD = re.compile(r"\w+")


def needed_text(name: str, kind: Mention) -> bytes:
    """What a file has if it has such a mention, in any encoding that Python reads."""
    return _AROUND_A_NAME.get(kind, "{}").format(name).encode() if name.isascii() else b""


def mentions_in(text: str, kind: Mention) -> frozenset[str]:
    if kind is Mention.CALLED:  # Backwards, since a pattern that starts with a mark is ten times as fast.
        return frozenset(word[::-1] for word in set(re.findall(r"\((\w+)", text[::-1])))
    found = {piece for pattern in _PATTERNS[kind] for piece in re.findall(pattern, text)}
    if kind is Mention.INHERITED:
        found.difference_update(*(re.findall(pattern, text) for pattern in _OWN))
    return frozenset(_WORD.findall(" ".join(found)))
