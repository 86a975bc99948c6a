"""One spelling for all the ways in which a formatter may write a piece of code."""

import re
from functools import lru_cache

# The code may be cut off anywhere, which `tokenize` doesn't take.
_STRING = re.compile(r"""(?:(?<![\w"'])([rbuft]{1,2}))?("{3}|'{3}|"|')((?:\\.|[^\\])*?)\2""", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])(?:(0[box]\w+)|(?=\.?\d)([\d_]*)(\.[\d_]*)?(e[-+]?[\d_]+)?(j?))", re.IGNORECASE)
_STRINGS_OR_NUMBER = re.compile(rf"(?:{_STRING.pattern}\s*)+|{_NUMBER.pattern}", re.IGNORECASE)
_ESCAPED_QUOTE = re.compile(r"""\\+(?=["'])""")
_CHARACTER_ESCAPE = re.compile(r"\\(?:x\w{2}|u\w{4}|U\w{8}|N\{[^}]*\})")
_LAYOUT = str.maketrans("'", '"', " ,;()")


@lru_cache(maxsize=1 << 14)
def unformatted(source: str) -> str:
    """`source` is on one line. The result is for comparing, and need not be Python."""
    return _STRINGS_OR_NUMBER.sub(_respelled, source).translate(_LAYOUT)


def _respelled(literal: re.Match[str]) -> str:
    if number := _NUMBER.fullmatch(literal[0].lower().replace("_", "")):
        in_other_base, whole, fraction, exponent, imaginary = number.groups("")
        return in_other_base or f"{whole or 0}{fraction.rstrip('0')}{exponent.replace('+', '')}{imaginary}"
    strings = _STRING.findall(literal[0])  # A formatter joins neighbours.
    content = _ESCAPED_QUOTE.sub("", "".join(body for _, _, body in strings))
    prefix = "b" if strings and "b" in strings[0][0].lower() else ""
    return f'{prefix}"{_CHARACTER_ESCAPE.sub(lambda escape: escape[0].lower(), content)}"'
