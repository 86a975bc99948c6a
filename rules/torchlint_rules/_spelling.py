"""The name that a typo was meant to be."""

from collections.abc import Iterable


def nearest(typo: str, known: Iterable[str], likeness: float = 0.8) -> str | None:
    """The known name that is most like `typo`, whatever its case, if any has that much in common with it."""
    from difflib import get_close_matches  # Most runs find no typo.

    # Of two names that differ only in case, the one that starts as the typo does comes last, and so counts.
    ordered = sorted(set(known) - {typo}, key=lambda name: (name[:1] == typo[:1], name))
    by_lower_case = {name.lower(): name for name in ordered}
    matches = get_close_matches(typo.lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[matches[0]] if matches else None
