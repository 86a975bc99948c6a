"""Finds the rules. Importing this module does not import them, nor libcst."""

import importlib
import importlib.util
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchlint.rule import Rule

_PACKAGE = "torchlint_rules"


class RegistryError(Exception):
    """The installation is broken."""


def source_files() -> list[Path]:
    spec = importlib.util.find_spec(_PACKAGE)
    if spec is None or spec.origin is None:
        raise RegistryError(f"cannot find the package {_PACKAGE}")
    return list(Path(spec.origin).parent.rglob("*.py"))


@cache
def rules() -> dict[str, type["Rule"]]:
    """All rules by code, in order."""
    import inspect
    import pkgutil

    from torchlint.rule import Rule

    found: dict[str, type[Rule]] = {}
    name = _PACKAGE
    try:
        for _, name, _ in pkgutil.walk_packages(importlib.import_module(_PACKAGE).__path__, f"{_PACKAGE}."):
            for rule in vars(importlib.import_module(name)).values():
                is_own = inspect.isclass(rule) and rule.__module__ == name
                if is_own and issubclass(rule, Rule) and not inspect.isabstract(rule):
                    if rule.code in found:
                        raise ValueError(f"{rule.code} is already {found[rule.code].rule_name()}")
                    found[rule.code] = rule
    except Exception as error:
        raise RegistryError(f"cannot load {name}: {error!r}") from error
    if not found:
        raise RegistryError(f"there are no rules in {_PACKAGE}")
    return dict(sorted(found.items()))
