"""Finds the rules that importing a plugin has passed over, without running them."""

import ast
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from torchlint.config.selection import is_plugin_code
from torchlint.plugins.importing import may_hold_rules
from torchlint.plugins.watching import files_of


def unreached_rules(package: ModuleType) -> Iterator[tuple[Path, Path]]:
    """Each such file, with the folder above it that lacks an `__init__.py`. Both are relative to the package."""
    for top in getattr(package, "__path__", ()):
        for file in sorted(Path(path) for path in files_of(top) if path.endswith(".py")):
            relative = file.relative_to(top)
            folders = [folder for folder in relative.parents[:-1] if not Path(top, folder, "__init__.py").is_file()]
            is_wanted = all(map(may_hold_rules, relative.with_suffix("").parts))
            if folders and is_wanted and _declares_a_rule(file) and not _is_imported(file):
                yield relative, folders[-1]


def _declares_a_rule(file: Path) -> bool:
    """Whether one of its classes has a rule's `code`. Its base may be the plugin's own."""
    with suppress(OSError, SyntaxError, ValueError):
        classes = (node for node in ast.parse(file.read_bytes()).body if isinstance(node, ast.ClassDef))
        for statement in (statement for cls in classes if cls.bases for statement in cls.body):
            match statement:
                case ast.Assign([ast.Name("code")], ast.Constant(str(code))) if is_plugin_code(code):
                    return True
                case ast.AnnAssign(ast.Name("code"), _, ast.Constant(str(code))) if is_plugin_code(code):
                    return True
    return False


def _is_imported(file: Path) -> bool:
    """Another of the plugin's modules may have imported it."""
    return str(file) in (inspect.getattr_static(module, "__file__", None) for module in list(sys.modules.values()))
