"""The files that a plugin's findings may depend on."""

import ast
import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from torchlint.plugins.records import State, is_watched


def files_of(top: str) -> Iterator[str]:
    """For a plugin's folder all that is in it, folders too, since one may gain a file. For a file, its neighbours."""
    yield top
    if os.path.isfile(top):
        yield from _neighbours_named_in(top)
    for folder, folders, files in os.walk(top):
        is_environment = "pyvenv.cfg" in files
        folders[:] = [] if is_environment else filter(is_watched, folders)
        yield from (os.path.join(folder, name) for name in (*folders, *filter(is_watched, files)))


def fingerprint(states: Mapping[str, State], started: int) -> str:
    """A file that was saved after loading had `started` may not be the one that runs, so it matches no later run."""
    is_unsure = any(isinstance(time, int) and time >= started for state in states.values() for time in state[1:2])
    return hashlib.sha256(ascii((states, is_unsure and started)).encode()).hexdigest()


def _neighbours_named_in(file: str) -> Iterator[str]:
    """A table that it reads, or a module that it imports late. The rest of its folder may be a whole project."""
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(Path(file).read_bytes())):
            match node:
                case ast.Constant(str(name)):
                    relative = name
                case ast.alias(name) | ast.ImportFrom(str(name)):
                    relative = f"{name.replace('.', os.sep)}.py"
                case _:
                    continue
            if os.path.isfile(path := os.path.join(os.path.dirname(file), relative)):
                yield path
