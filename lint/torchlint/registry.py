"""Finds the rules. Importing this module does not import them, nor libcst."""

import ast
import importlib
import importlib.util
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from torchlint import plugins

if TYPE_CHECKING:
    from torchlint.rule import Rule

_PACKAGE = "torchlint_rules"
_CODE = re.compile(r"TL\d+")
_DECLARATION = re.compile(r"\n(?: {1,4}|\t)(?:code|severity|opt_in|aliases)\b")
_METHOD = re.compile(r"\n[ \t]+(?:def |@)")


class RegistryError(Exception):
    """The installation is broken."""


class Declaration(NamedTuple):
    """What a rule's class says of itself."""

    code: str
    severity: str
    opt_in: bool
    aliases: tuple[str, ...]
    docstring: str


def source_files() -> list[Path]:
    spec = importlib.util.find_spec(_PACKAGE)
    if spec is None or spec.origin is None:
        raise RegistryError(f"cannot find the package {_PACKAGE}")
    return list(Path(spec.origin).parent.rglob("*.py"))


@cache
def declaration_in(file: Path) -> Declaration | None:
    """From the source, since importing a rule imports libcst, which takes longer than a whole run from the cache."""
    try:
        classes = (node for node in _parse_head(file.read_text(encoding="utf-8")).body if type(node) is ast.ClassDef)
        return next(filter(None, map(_declared_by, classes)), None)
    except (SyntaxError, ValueError, TypeError) as error:
        raise RegistryError(f"cannot load {file}: {error!r}") from error


def _parse_head(source: str) -> ast.Module:
    """Without the methods after the last declaration, which are most of the file."""
    declarations = list(_DECLARATION.finditer(source))
    if declarations and (method := _METHOD.search(source, declarations[-1].end())):
        with suppress(SyntaxError):
            return ast.parse(source[: method.start()])
    return ast.parse(source) if "code" in source else ast.Module([], [])


def _declared_by(node: ast.ClassDef) -> Declaration | None:
    given: dict[str, ast.expr] = {}
    for statement in node.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                given[name] = value
    code = getattr(given.get("code"), "value", None)
    if not isinstance(code, str) or not _CODE.fullmatch(code):
        return None
    return Declaration(
        code,
        ast.unparse(given["severity"]).rpartition(".")[2].lower() if "severity" in given else "error",
        "opt_in" in given and ast.literal_eval(given["opt_in"]),
        tuple(ast.literal_eval(given["aliases"])) if "aliases" in given else (),
        ast.get_docstring(node) or "",
    )


def rules() -> dict[str, type["Rule"]]:
    """All rules by code, in order, with the plugins' last. Raises `RegistryError` and `PluginError`."""
    return _rules_with(plugins.loaded())


@lru_cache(maxsize=1)
def _rules_with(loaded: plugins.Loaded) -> dict[str, type["Rule"]]:
    return {**_built_in(), **loaded.checked().rules}


@cache
def _built_in() -> dict[str, type["Rule"]]:
    found = load(_PACKAGE)
    if not found:
        raise RegistryError(f"there are no rules in {_PACKAGE}")
    return found


def load(package: str) -> dict[str, type["Rule"]]:
    """The rules of a package. One that would not run as it is written raises `RegistryError`."""
    import inspect
    import pkgutil

    from torchlint.rule import Rule
    from torchlint.visitors import UnsupportedRule

    found: dict[str, type[Rule]] = {}
    name = package
    try:
        for _, name, _ in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            module = importlib.import_module(name)
            for rule in vars(module).values():
                is_own = inspect.isclass(rule) and rule.__module__ == name
                if is_own and issubclass(rule, Rule) and not _is_base(rule):
                    _check(rule, Path(inspect.getfile(module)))
                    if rule.code in found:
                        raise UnsupportedRule(f"{rule.code} is already {found[rule.code].rule_name()}")
                    found[rule.code] = rule
    except UnsupportedRule as error:
        raise RegistryError(f"cannot load {name}: {error}") from error
    except Exception as error:
        raise RegistryError(f"cannot load {name}: {error!r}") from error
    return dict(sorted(found.items()))


def _is_base(rule: type["Rule"]) -> bool:
    """What rules share has no code, and is abstract or has a private name or file."""
    is_private = rule.__name__.startswith("_") or rule.rule_name().startswith("-")
    return not hasattr(rule, "code") and (is_private or bool(rule.__abstractmethods__))


def _check(rule: type["Rule"], file: Path) -> None:
    from torchlint.selectors import Selector
    from torchlint.visitors import UnsupportedRule, visited_types

    if not hasattr(rule, "code"):
        raise UnsupportedRule(f"`{rule.__name__}` has no `code`")
    if rule.__abstractmethods__:
        raise UnsupportedRule(f"`{rule.__name__}` lacks `{min(rule.__abstractmethods__)}`")
    if file.name.startswith("_"):
        raise UnsupportedRule("a rule's file is named after it, and a name that starts with `_` is for shared code")
    declared = declaration_in(file)
    if declared is None or declared.code != rule.code:
        raise UnsupportedRule('a file holds one rule, whose `code` is a literal such as "TL123"')
    if declared[1:4] != (rule.severity.value, rule.opt_in, tuple(rule.aliases)):
        raise UnsupportedRule("`severity`, `opt_in` and `aliases` must be written out in the rule's own class")
    if not isinstance(rule.starts_from, Selector):
        raise UnsupportedRule("`starts_from` must be a selector, such as `calls_to(...)`")
    visited_types(rule)
