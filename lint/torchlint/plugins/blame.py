"""Says where in a plugin an exception came from."""

import os
import sys
import sysconfig
import traceback

import libcst

import torchlint

_OURS = tuple(os.path.join(package.__path__[0], "") for package in (torchlint, libcst))
_STANDARD = os.path.join(sysconfig.get_path("stdlib"), "")


def explained(error: BaseException) -> str:
    """The exception, and the last line of the plugin that led to it."""
    places = [(frame.f_code.co_filename, row) for frame, row in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
    cause = ": ".join(filter(None, (type(error).__name__, error.msg if type(error) is SyntaxError else str(error))))
    for file, row in reversed(places):
        if is_third_party(file):
            return f"{cause} (at {file.removeprefix(os.path.join(os.getcwd(), ''))}:{row})"
    return cause


def is_third_party(file: str) -> bool:
    """Whether a file belongs to neither Python, torchlint nor libcst."""
    if file.startswith(("<", *_OURS)):
        return False
    top_level = file.removeprefix(_STANDARD).partition(os.sep)[0].removesuffix(".py")
    return not file.startswith(_STANDARD) or top_level not in sys.stdlib_module_names
