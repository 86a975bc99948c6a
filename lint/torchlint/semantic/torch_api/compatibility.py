"""Which versions of torch a piece of code is meant for."""

from __future__ import annotations

import re
from enum import Enum
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge.tables import names
from torchlint.knowledge.torch_api import NEWEST_TORCH, Version
from torchlint.semantic.guards import Condition, always_leaves
from torchlint.semantic.names import IN_FILE
from torchlint.syntax import shapes

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

# What a condition says of torch's version: nothing, a lower bound, or that this is the arm for an old one.
_ANY: Version = (0, 0)
_FALLBACK: Version = (-1, 0)
# The tables begin here, so every project is taken to have at least this.
_OLDEST: Version = (1, 0)

_MOST_STEPS = 4
_VERSIONS = names("torch.__version__ torch.version.__version__ torchvision.__version__")
_PROBES = names("builtins.hasattr builtins.getattr builtins.dir inspect.signature")
_VERSION_READERS = names("importlib.metadata.version importlib_metadata.version pkg_resources.get_distribution")
# transformers, diffusers, accelerate, Lightning and mmengine all export such flags and functions.
_OUTSIDE_CHECK = re.compile(r"\.\w*torch_?(?:vision_)?(?:version|greater|less|equal|\d)\w*$", re.IGNORECASE)
_ABOUT_VERSIONS = re.compile(r"torch(?!\.)|version", re.IGNORECASE)
_RELEASE = re.compile(r"""["'](\d+)\.(\d+)|\((\d+), *(\d+)""")
_IMPORT_ERRORS = names("ImportError ModuleNotFoundError")
_MISSING_ERRORS = _IMPORT_ERRORS | {"AttributeError"}
_ANY_ERROR = names("Exception BaseException")
_OPERATORS: dict[type, str] = {
    cst.GreaterThan: ">",
    cst.GreaterThanEqual: ">=",
    cst.LessThan: "<",
    cst.LessThanEqual: "<=",
    cst.Equal: "==",
    cst.In: "==",
    cst.NotEqual: "!=",
    cst.NotIn: "!=",
}


class Availability(Enum):
    """Whether the project's torch has an API. A fix that writes the API is then safe, unsafe, or not offered."""

    SURE = "sure"
    ASSUMED = "assumed"
    MISSING = "missing"


class Compatibility:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._readings: dict[tuple[int, bool], Version] = {}

    def target_at(self, node: cst.CSTNode) -> Version:
        """The oldest torch that runs `node`: the project's, or a newer one that a version check insists on."""
        options = self._model.options
        return max(options.target_torch or options.newest_torch or NEWEST_TORCH, self._checked_at(node))

    def availability(self, since: Version, node: cst.CSTNode, *, needed: Version = _ANY) -> Availability:
        """Whether an API that came with torch `since` is there at `node`, where the code already needs `needed`."""
        if since <= max(self._model.options.target_torch or _OLDEST, self._checked_at(node), needed):
            return Availability.SURE
        return Availability.ASSUMED if since <= self.target_at(node) else Availability.MISSING

    def _checked_at(self, node: cst.CSTNode) -> Version:
        return max([_ANY, *map(self._reading, self._model.guards.around(node))])

    def is_fallback(self, node: cst.CSTNode, newer: str = "") -> bool:
        """Whether `node` is there for when the newer way is missing. `newer` is a word of that way."""
        if any(self._stands_in_for(newer, child, parent) for child, parent in self._tree.lineage(node)):
            return True
        return self._model.guards.any_around(node, lambda condition: self._reading(condition) == _FALLBACK)

    def has_fallback(self, node: cst.CSTNode, word: str, newer: str = "") -> bool:
        """Whether the code is ready for the `word` that `node` uses to be missing."""
        is_import = isinstance(self._tree.statement_of(node), cst.Import | cst.ImportFrom)
        errors = _IMPORT_ERRORS | _ANY_ERROR if is_import else {"AttributeError", "TypeError"}
        for child, parent in self._tree.lineage(node):
            if isinstance(child, cst.FunctionDef | cst.Lambda):
                break
            for handler in parent.handlers if isinstance(parent, cst.Try) and child is parent.body else ():
                if _caught(handler) & errors or self._has_word(handler, newer):
                    return True
        tests = (self._model.call_to(each.test, "builtins.hasattr") for each in self._model.guards.around(node))
        return any(test and shapes.string_value(test.value(None, 1)) == word for test in tests)

    def _stands_in_for(self, newer: str, child: cst.CSTNode, parent: cst.CSTNode) -> bool:
        if isinstance(parent, cst.Try) and isinstance(child, cst.ExceptHandler):
            return bool(_caught(child) & _MISSING_ERRORS) or self._has_word(parent.body, newer)
        if isinstance(parent, cst.If | cst.IfExp) and child is not parent.test:
            # A check that can't be read shows its old arm by having the newer way in the other.
            other = parent.orelse if child is parent.body else parent.body
            if other is None or not _ABOUT_VERSIONS.search(self._tree.text(parent.test)):
                return False
            return self._has_word(other, newer) and not self._has_word(child, newer)
        if lookup := self._model.call_to(parent, "builtins.getattr"):
            return lookup.find(None, 2) is child
        if isinstance(parent, cst.Assign) and child is parent.value:
            return self._is_overridden(parent)
        return isinstance(parent, cst.IndentedBlock) and self._follows_attempt(child, parent, newer)

    def _is_overridden(self, assignment: cst.Assign) -> bool:
        """Whether it sets a default that a later check replaces: `f = old`, then `if hasattr(...): f = new`."""
        default = self._model.scopes.binding_at(assignment.targets[0].target)
        if default is None or not shapes.dotted(assignment.value):
            return False
        bindings = default.scope.bindings[default.name]
        return any(
            self._reading(Condition(test, not holds)) == _FALLBACK and not self._tree.precedes(test, assignment)
            for later in bindings[bindings.index(default) + 1 :][:_MOST_STEPS]
            for test, holds in self._model.guards.around(later.node, early_exits=False)
        )

    def _follows_attempt(self, statement: cst.CSTNode, block: cst.IndentedBlock, newer: str) -> bool:
        """Whether it comes after `try: return newer()`, and so runs only if that failed."""
        if not newer or not self._tree.mentions("try") or not self._tree.mentions(newer):
            return False
        for earlier in block.body:
            if earlier is statement:
                break
            if isinstance(earlier, cst.Try) and always_leaves(earlier.body) and self._has_word(earlier.body, newer):
                return True
        return False

    def _has_word(self, node: cst.CSTNode, word: str) -> bool:
        return bool(word) and any(name.value == word for name in self._tree.walk(node, cst.Name))

    def _reading(self, condition: Condition, steps: int = _MOST_STEPS) -> Version:
        key = (id(condition.test), condition.holds)
        if key not in self._readings:
            self._readings[key] = _ANY
            parts = [self._read(part, steps) for part in condition.parts()] if steps else [_ANY]
            self._readings[key] = _FALLBACK if _FALLBACK in parts else max(parts)
        return self._readings[key]

    def _read(self, condition: Condition, steps: int) -> Version:
        test, holds = condition
        match test:
            case cst.BooleanOperation():
                return min(self._reading(Condition(side, holds), steps) for side in (test.left, test.right))
            case cst.Comparison():
                return self._read_comparison(test, holds)
            case cst.Call():
                return self._read_call(test, holds, steps)
            case cst.Name() | cst.Attribute():
                return self._read_flag(test, holds, steps)
        return _ANY

    def _read_comparison(self, test: cst.Comparison, holds: bool) -> Version:
        link = test.comparisons[0]
        if none_test := Condition(test, holds).none_test():
            return _FALLBACK if none_test[1] and self._looks_for_feature(none_test[0]) else _ANY
        if isinstance(link.operator, cst.In | cst.NotIn) and self._looks_for_feature(link.comparator):
            return _ANY if isinstance(link.operator, cst.In) == holds else _FALLBACK
        operator = _OPERATORS.get(type(link.operator), "") if len(test.comparisons) == 1 else "=="
        if self._is_version(test.left, link.comparator):
            return _arm(operator, holds, self._release_in(link.comparator))
        if self._is_version(link.comparator, test.left):
            return _arm(operator.translate(str.maketrans("<>", "><")), holds, self._release_in(test.left))
        return _ANY

    def _read_call(self, call: cst.Call, holds: bool, steps: int) -> Version:
        if self._looks_for_feature(call):
            return _ANY if holds else _FALLBACK
        if isinstance(call.func, cst.Attribute) and self._mentions_version(call.func.value):
            return _arm("==", holds, _ANY)
        text = self._tree.text(call)
        if "torch" in text.lower() and (release := self._release_in(call)) != _ANY:
            strings = (shapes.string_value(argument.value) for argument in call.args)
            operator = next((each for each in strings if each in _OPERATORS.values()), "")
            return _arm(operator or _operator_in(text), holds, release)
        callee = self._model.calls.target(call.func)
        results = self._model.calls.returns(callee.function) if callee else []
        if len(results) == 1 and results[0]:
            return self._reading(Condition(results[0], holds), steps - 1)
        return self._read_flag(call.func, holds, steps)

    def _read_flag(self, flag: cst.BaseExpression, holds: bool, steps: int) -> Version:
        if imported := self._model.imported_constant(flag):
            return imported[0].compatibility._reading(Condition(imported[1], holds), steps - 1)
        if self._is_outside_check(flag):
            return _arm(_operator_in(self._model.names.qualified(flag) or ""), holds, _ANY)
        origins = [each for each in self._model.origins(flag) if each is not flag]
        if settings := [each for each in origins if shapes.literal(each) is holds]:
            # Of `flag = False` before `try: ...; flag = True`, it is the other value that stands in the `try`.
            others = (each for each in origins if each not in settings)
            is_default = not holds and any(self._tree.enclosing(each, cst.Try) for each in others)
            return _FALLBACK if is_default or all(map(self.is_fallback, settings)) else _ANY
        return min((self._reading(Condition(each, holds), steps - 1) for each in origins), default=_ANY)

    def _looks_for_feature(self, node: cst.BaseExpression) -> bool:
        """Whether it asks what a part of torch has: `hasattr(torch, "x")`, `signature(torch.load).parameters`."""

        def is_probe(part: cst.BaseExpression) -> bool:
            call = self._model.call_to(part, _PROBES)
            subject = call.value(None, 0) if call else None
            name = self._model.names.qualified(subject) if subject else None
            return (name or "").partition(".")[0] in ("torch", "torchvision")

        return self._model.guards.mentions(node, is_probe)

    def _is_version(self, side: cst.BaseExpression, other: cst.BaseExpression) -> bool:
        """A version that comes from unreadable code shows itself by being compared with a release."""
        is_quoted_release = self._release_in(other) != _ANY and any(self._tree.walk(other, cst.SimpleString))
        return self._mentions_version(side) or (is_quoted_release and "torch" in self._tree.text(side).lower())

    def _mentions_version(self, node: cst.BaseExpression, steps: int = _MOST_STEPS) -> bool:
        def is_version(part: cst.BaseExpression) -> bool:
            if reader := self._model.call_to(part, _VERSION_READERS):
                return shapes.string_value(reader.value(None, 0)) == "torch"
            is_word = isinstance(part, cst.Name) and not self._model.scopes.is_read(part)
            if is_word or not isinstance(part, cst.Name | cst.Attribute):
                return False
            if self._model.names.qualified(part) in _VERSIONS or self._is_outside_check(part):
                return True
            if not steps:
                return False
            if imported := self._model.imported_constant(part):
                return imported[0].compatibility._mentions_version(imported[1], steps - 1)
            values = (each.value for each in self._model.bindings(part) if not each.is_table)
            return any(each and self._mentions_version(each, steps // 2) for each in values)

        return any(map(is_version, self._tree.walk(node, cst.BaseExpression)))  # type: ignore[type-abstract]

    def _is_outside_check(self, node: cst.BaseExpression) -> bool:
        name = self._model.names.qualified(node) or IN_FILE
        return IN_FILE not in name and _OUTSIDE_CHECK.search(name) is not None

    def _release_in(self, node: cst.BaseExpression) -> Version:
        origin, *others = self._model.origins(node) or [node]
        found = None if others else _RELEASE.search(self._tree.outer_text(origin))
        major, minor = (int(number) for number in found.groups() if number) if found else _ANY
        return major, minor


def _arm(operator: str, holds: bool, release: Version) -> Version:
    """The reading of `version <operator> release`. With an unknown operator, either arm may be the old one."""
    if operator in ("==", "!="):
        return _FALLBACK if (operator == "==") == holds else _ANY
    return release if operator and operator.startswith(">") == holds else _FALLBACK


def _operator_in(check: str) -> str:
    return ">=" if "greater" in check.lower() else "<" if "less" in check.lower() else ""


def _caught(handler: cst.ExceptHandler) -> frozenset[str]:
    if handler.type is None:
        return _ANY_ERROR
    errors = [each.value for each in handler.type.elements] if isinstance(handler.type, cst.Tuple) else [handler.type]
    return frozenset(filter(None, map(shapes.last_name, errors)))
