"""What the conditions in a user's code say about the version of torch or torchvision."""

from __future__ import annotations

import re

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.torch_api import Version, torch_for_vision
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes

# A reading is a lower bound on torch, or one of these: the condition says nothing, or picks the arm for an old release.
ANY: Version = (0, 0)
FALLBACK: Version = (-1, 0)

MOST_STEPS = 4
_PROBES = names("builtins.hasattr builtins.getattr builtins.dir inspect.signature")
_VERSION_READERS = names("importlib.metadata.version importlib_metadata.version pkg_resources.get_distribution")
# Libraries export checks such as `is_torch_version` and `_TORCH_GREATER_EQUAL_2_3`. With any word beyond these, as in
# `torch_cuda_version` or `pytorch_lightning_version`, a name is about something else.
_VERSION_WORDS = names(
    "version versions ver greater less lower higher newer older later earlier above below equal equals eq ge gt le lt"
    " least min max minimum major minor"
)
_FILLER_WORDS = names("is has get check require requires parsed base installed current than or to at of and plus dev v")
_WORD = re.compile(r"[a-z]+|\d+")
_RELEASE = re.compile(r"""["'][a-z<>=~ ]*(\d+)\.(\d+)|\((\d+), *(\d+)""")
_REQUIREMENT = re.compile(r"([\w-]*) *([<>=!]=?)?")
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


class VersionChecks:
    """Reads conditions for a use of `package`. A check of torch tells of torchvision too, but not the reverse."""

    def __init__(self, model: SemanticModel, package: str) -> None:
        self._model = model
        self._tree = model.tree
        self._package = package
        self._packages = {"torch", package}
        self._versions = {f"{name}{path}.__version__" for name in self._packages for path in ("", ".version")}
        self._readings: dict[tuple[int, bool], Version] = {}

    def reading(self, condition: Condition, steps: int = MOST_STEPS) -> Version:
        key = (id(condition.test), condition.holds)
        if key not in self._readings:
            self._readings[key] = ANY
            parts = [self._read(part, steps) for part in condition.parts()] if steps else [ANY]
            self._readings[key] = FALLBACK if FALLBACK in parts else max(parts)
        return self._readings[key]

    def _read(self, condition: Condition, steps: int) -> Version:
        test, holds = condition
        match test:
            case cst.BooleanOperation():
                return min(self.reading(Condition(side, holds), steps) for side in (test.left, test.right))
            case cst.Comparison():
                return self._read_comparison(test, holds)
            case cst.Call():
                return self._read_call(test, holds, steps)
            case cst.Name() | cst.Attribute():
                return self._read_flag(test, holds, steps)
        return ANY

    def _read_comparison(self, test: cst.Comparison, holds: bool) -> Version:
        link = test.comparisons[0]
        if none_test := Condition(test, holds).none_test():
            return FALLBACK if none_test[1] and self._looks_for_feature(none_test[0]) else ANY
        if isinstance(link.operator, cst.In | cst.NotIn):
            if self._looks_for_feature(link.comparator):
                return ANY if isinstance(link.operator, cst.In) == holds else FALLBACK
            if _names_a_build(test.left):
                return ANY
        operator = _OPERATORS.get(type(link.operator), "") if len(test.comparisons) == 1 else "=="
        if self._is_version(test.left, link.comparator):
            return _arm(operator, holds, self._release_in(link.comparator))
        if self._is_version(link.comparator, test.left):
            return _arm(operator.translate(str.maketrans("<>", "><")), holds, self._release_in(test.left))
        return ANY

    def _read_call(self, call: cst.Call, holds: bool, steps: int) -> Version:
        if self._looks_for_feature(call):
            return ANY if holds else FALLBACK
        arguments = [argument.value for argument in call.args]
        if isinstance(call.func, cst.Attribute) and self._mentions_version(call.func.value):
            return ANY if any(map(_names_a_build, arguments)) else _arm("==", holds, ANY)
        if _RELEASE.search(text := self._tree.text(call)):
            # As in `compare_version("torch", ">=", "2.3")` and `RequirementCache("torch>=2.3")`.
            strings = [found for value in arguments if (found := _REQUIREMENT.match(nodes.string_value(value) or ""))]
            is_named = self._is_check_name(nodes.last_name(call.func)) or any(
                found[1] in self._packages for found in strings
            )
            if is_named or any(map(self._mentions_version, arguments)):
                operator = next((found[2] for found in strings if found[2]), None) or _operator_in(text)
                return _arm(operator, holds, self._release_in(call))
        callee = self._model.calls.local_target(call.func)
        results = self._model.calls.returns(callee.function) if callee else []
        if len(results) == 1 and results[0]:
            return self.reading(Condition(results[0], holds), steps - 1)
        return self._read_flag(call.func, holds, steps)

    def _read_flag(self, flag: cst.BaseExpression, holds: bool, steps: int) -> Version:
        if imported := self._model.imported_constant(flag):
            return self._in(imported[0]).reading(Condition(imported[1], holds), steps - 1)
        if self._is_outside_check(flag):
            return _arm(_operator_in(self._model.names.qualified(flag) or ""), holds, ANY)
        origins = [origin for origin in self._model.origins(flag) if origin is not flag]
        if settings := [origin for origin in origins if nodes.literal(origin) is holds]:
            # Of `flag = False` before `try: ...; flag = True`, it is the other value that stands in the `try`.
            others = (origin for origin in origins if origin not in settings)
            if not holds and any(self._tree.enclosing(other, cst.Try) for other in others):
                return FALLBACK
            is_fallback = self._model.analysis(_compatibility.Compatibility).is_fallback
            return FALLBACK if all(is_fallback(setting, package=self._package) for setting in settings) else ANY
        return min((self.reading(Condition(origin, holds), steps - 1) for origin in origins), default=ANY)

    def _looks_for_feature(self, node: cst.BaseExpression) -> bool:
        """Whether it asks what a part of torch has: `hasattr(torch, "x")`, `signature(torch.load).parameters`."""

        def is_probe(part: cst.BaseExpression) -> bool:
            call = self._model.call_to(part, _PROBES)
            subject = call.value(None, 0) if call else None
            name = (self._model.names.qualified(subject) if subject else None) or ""
            # `torch.version` describes the build.
            return name.partition(".")[0] in self._packages and name != "torch.version"

        return self._model.flow.depends_on(node, is_probe)

    def _is_version(self, side: cst.BaseExpression, other: cst.BaseExpression) -> bool:
        """A version that comes from unreadable code shows itself by its name, and by being compared with a release."""
        if self._mentions_version(side):
            return True
        is_quoted_release = self._release_in(other) != ANY and any(self._tree.walk(other, cst.SimpleString))
        return is_quoted_release and any(self._is_check_name(name.value) for name in self._tree.walk(side, cst.Name))

    def _mentions_version(self, node: cst.BaseExpression, steps: int = MOST_STEPS) -> bool:
        def is_version(part: cst.BaseExpression) -> bool:
            if reader := self._model.call_to(part, _VERSION_READERS):
                return nodes.string_value(reader.value(None, 0)) in self._packages
            is_word = isinstance(part, cst.Name) and not self._model.scopes.is_read(part)
            if is_word or not isinstance(part, cst.Name | cst.Attribute):
                return False
            if self._model.names.qualified(part) in self._versions or self._is_outside_check(part):
                return True
            if not steps:
                return False
            if imported := self._model.imported_constant(part):
                return self._in(imported[0])._mentions_version(imported[1], steps - 1)
            values = (binding.value for binding in self._model.bindings(part))
            return any(value and self._mentions_version(value, steps // 2) for value in values)

        return any(map(is_version, self._tree.walk(node, cst.BaseExpression)))  # type: ignore[type-abstract]

    def _is_outside_check(self, node: cst.BaseExpression) -> bool:
        name = self._model.names.qualified(node) or IN_FILE
        # `torch.torch_version` is a module, whose class wraps any version.
        return IN_FILE not in name and not name.startswith("torch.") and self._is_check_name(name.rpartition(".")[2])

    def _is_check_name(self, identifier: str | None) -> bool:
        spelled = (identifier or "").lower().replace("torch_vision", "torchvision").replace("pytorch", "torch")
        words = set(_WORD.findall(spelled))
        rest = words - self._packages - _FILLER_WORDS
        is_about_versions = bool(rest) and all(word in _VERSION_WORDS or word.isdigit() for word in rest)
        return is_about_versions and not words.isdisjoint(self._packages)

    def _release_in(self, node: cst.BaseExpression) -> Version:
        origin, *others = self._model.origins(node) or [node]
        found = None if others else _RELEASE.search(self._tree.outer_text(origin))
        if found is None:
            return ANY
        major, minor = (int(number) for number in found.groups() if number)
        return torch_for_vision((major, minor)) if not major and self._package == "torchvision" else (major, minor)

    def _in(self, other: SemanticModel) -> VersionChecks:
        return other.analysis(_compatibility.Compatibility).checks[self._package]


def _arm(operator: str, holds: bool, release: Version) -> Version:
    """The reading of `version <operator> release`. With an unknown operator, either arm may be the old one."""
    if operator in ("==", "!="):
        return FALLBACK if (operator == "==") == holds else ANY
    return release if operator and operator.startswith(">") == holds else FALLBACK


def _operator_in(check: str) -> str:
    return ">=" if "greater" in check.lower() else "<" if "less" in check.lower() else ""


def _names_a_build(node: cst.BaseExpression) -> bool:
    """Whether it is a string such as `"+cu118"` or `"rocm"`."""
    text = nodes.string_value(node)
    return text is not None and not text[:1].isdigit()


from torchlint_rules._versions import compatibility as _compatibility  # noqa: E402  CYCLE
