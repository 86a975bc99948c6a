"""libcst checks each node as it builds it, which is a fifth of a parse. Code that Python accepts doesn't need that."""

from collections.abc import Iterator
from contextlib import contextmanager

import libcst as cst

_is_skipped = False


def _post_init(node: cst.CSTNode) -> None:
    if not _is_skipped:
        node._validate()


cst.CSTNode.__post_init__ = _post_init  # type: ignore[assignment]


@contextmanager
def skipped() -> Iterator[None]:
    global _is_skipped
    _is_skipped = True
    try:
        yield
    finally:
        _is_skipped = False
