"""Imports the target and finds its factory."""

import difflib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from ..frames import at
from ..records import ProbeError, Target
from .blame import describe, raised_at


def load_factory(target: Target) -> Callable[[], object]:
    sys.argv[:] = [target.source]
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = _import_file(Path(target.source)) if target.is_file else importlib.import_module(target.source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{target.source}.".startswith(f"{error.name}."):
            raise ProbeError(f"no module `{target.source}` in the current folder or for {sys.executable}") from None
        raise ProbeError(f"importing {target.source} raised {describe(error)}{at(raised_at(error))}") from None
    return _find_function(module, target)


def _import_file(path: Path) -> ModuleType:
    """Import it under its real name, so that relative imports work and pickle finds its classes."""
    path = path.resolve()
    root, names = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, names = root.parent, [root.name, *names]
    sys.path.insert(0, str(root))
    if root != path.parent:
        sys.path.append(str(path.parent))  # scripts inside packages often import their neighbours by bare names
        if "." not in path.stem and names[0] not in sys.modules:
            return importlib.import_module(".".join(names))
    name = path.stem.replace(".", "_")
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _find_function(module: ModuleType, target: Target) -> Callable[[], object]:
    found: object = module
    for name in target.function.split("."):
        if not hasattr(found, name):
            hint = "".join(f"; did you mean `{close}`?" for close in difflib.get_close_matches(name, dir(found), n=1))
            raise ProbeError(f"{target.source} has no `{target.function}`{hint}")
        found = getattr(found, name)
    if not callable(found) or not _takes_no_arguments(found):
        raise ProbeError(
            f"`{target.function}` in {target.source} must be a function that needs no arguments "
            "and returns (model, example_inputs)"
        )
    return found


def _takes_no_arguments(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True
