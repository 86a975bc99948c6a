"""Finds the user's line behind an operation or an error, and reads what stands on it."""

import ast
import functools
import inspect
import itertools
import linecache
import sys
import sysconfig
import textwrap
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import TypeVar

import torch

from ..frames import Libraries
from ..records import Site

T = TypeVar("T")

_MAX_MESSAGE = 240
_SITE_PACKAGES = Path(torch.__file__).parents[1]
_UNDER_THE_MODEL = ("torch", "functorch", "torchgen", "sympy", "numpy", "einops", "typing_extensions.py")

LIBRARIES = Libraries(
    standard=sysconfig.get_path("stdlib"),
    others=[
        str(Path(__file__).parents[1]),
        *(str(_SITE_PACKAGES / name) for name in _UNDER_THE_MODEL),
    ],
)


def call_user_code(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    return function(*args, **kwargs)


def running_frames() -> Iterator[FrameType]:
    """The running frames, innermost first, without those of the test that may have started the probe."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return itertools.takewhile(lambda frame: frame.f_code is not call_user_code.__code__, frames)


def inside_user_code() -> bool:
    return any(frame.f_code is call_user_code.__code__ for frame, _ in traceback.walk_stack(sys._getframe(1)))


def current_site() -> Site | None:
    return LIBRARIES.first_user_site(Site(frame.f_code.co_filename, frame.f_lineno) for frame in running_frames())


def library_frames() -> Iterator[FrameType]:
    """The running frames inside the user's innermost call."""
    return itertools.takewhile(lambda frame: LIBRARIES.hold(frame.f_code.co_filename), running_frames())


def building_layer() -> bool:
    return any(
        frame.f_code.co_name == "__init__" and isinstance(frame.f_locals.get("self"), torch.nn.Module)
        for frame in running_frames()
    )


def raised_at(error: BaseException) -> Site | None:
    # Dynamo reads the user's code instead of running it, and keeps the place that it had reached on the error.
    read = [Site(frame.filename, frame.lineno) for frame in getattr(error, "real_stack", None) or ()]
    ran = [Site(frame.f_code.co_filename, row) for frame, row in traceback.walk_tb(error.__traceback__)]
    site = LIBRARIES.first_user_site(reversed(ran + read))
    cause = error.__cause__
    return raised_at(cause) if site is None and cause is not None and cause is not error else site


def defined_at(definition: object) -> Site | None:
    """Where a function or class of the user's begins."""
    try:
        if not isinstance(definition, type):
            code = inspect.unwrap(definition).__code__  # type: ignore[arg-type]
            site = Site(code.co_filename, code.co_firstlineno)
        else:
            site = Site(inspect.getfile(definition), inspect.getsourcelines(definition)[1])
    except (AttributeError, OSError, TypeError, ValueError):
        return None
    return LIBRARIES.first_user_site([site])


def describe(error: BaseException) -> str:
    """The error's type and the first line of its message. For TorchScript, which leads with a traceback, the last."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if not lines:
        return type(error).__name__
    line = lines[-1] if "TorchScript interpreter" in lines[0] else lines[0]
    if len(line) > _MAX_MESSAGE:
        line = textwrap.shorten(line.partition(". ")[0], _MAX_MESSAGE, placeholder=" [...]")
    return f"{type(error).__name__} ({line.removesuffix(' See:').removesuffix('.')})"


def code_at(site: Site | None) -> list[ast.AST]:
    """The nodes of the statement on that line. Of a compound statement, those of its header."""
    if site is None:
        return []
    around = [
        node
        for node in nodes_of(site.filename)
        if isinstance(node, ast.stmt) and node.lineno <= site.row <= (node.end_lineno or node.lineno)
    ]
    if not around:
        return []
    statement = max(around, key=lambda node: (node.lineno, -node.col_offset))
    header = [child for child in ast.iter_child_nodes(statement) if not isinstance(child, ast.stmt)]
    return [statement, *(node for child in header for node in ast.walk(child))]


def is_branch(site: Site | None) -> bool:
    return any(isinstance(node, ast.If | ast.While | ast.IfExp) for node in code_at(site))


def keywords_at(site: Site | None, name: str) -> list[ast.expr]:
    """The values that the statement passes for a keyword."""
    return [node.value for node in code_at(site) if isinstance(node, ast.keyword) and node.arg == name]


def methods_at(site: Site | None) -> set[str]:
    """The last names of the functions and methods that the statement calls."""
    return {ast.unparse(node.func).rpartition(".")[2] for node in code_at(site) if isinstance(node, ast.Call)}


@functools.cache
def nodes_of(filename: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(filename)))))
    except (SyntaxError, ValueError):
        return []
