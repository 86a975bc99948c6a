"""libcst and the model recurse as deep as the code is nested, and the default stack is too small for that."""

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_STACK_BYTES = 255 << 20  # Reserved, not used. Windows allows less than 256 MB.
_RECURSION_LIMIT = 100_000

_WORDS_IN_A_HUGE_FRAME = 1 << 17
_this_thread = threading.local()


def on_deep_stack(work: Callable[[], T]) -> T:
    """Call `work` on a thread with a deep stack: this one, if it has one. A process analyses one thing at a time."""
    if getattr(_this_thread, "is_deep", False):
        return work()
    # Not a `Future`: a warm run imports this module, and `concurrent.futures` would bring `logging` with it.
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        _this_thread.is_deep = True
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    # Python keeps frames in chunks of 16 KB, and maps a new one whenever a call crosses the end of the last. A loop
    # that happens to run at such an end is many times slower. One huge frame gets a chunk with room for the others.
    run.__code__ = run.__code__.replace(co_stacksize=_WORDS_IN_A_HUGE_FRAME)
    usual_limit, usual_size = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(_RECURSION_LIMIT)
    try:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join()
    finally:
        threading.stack_size(usual_size)
        # The limit holds for all threads, and would let the others overflow their stacks.
        if results or errors:
            sys.setrecursionlimit(usual_limit)
    if errors:
        raise errors.pop()
    return results[0]
