"""Pieces of regular expressions over masked code."""

_DEEPEST_BRACKETS = 8
_PLAIN = r"[^][(){}]*"


def _balanced(depth: int) -> str:
    return _PLAIN if depth == 0 else rf"{_PLAIN}(?:[(\[{{]{_balanced(depth - 1)}[)\]}}]{_PLAIN})*"


BALANCED = _balanced(_DEEPEST_BRACKETS)
"""Code whose brackets pair up, such as all the arguments of a call or any leading few."""
