"""What the conditions in a user's code say about the version of torch or torchvision.

A condition's *reading* is the oldest torch on which it holds, or `ANY` if it says nothing, or `FALLBACK` if it picks
the arm for an old release.

    if torch.__version__ >= "2.3":    # (2, 3), and its `else` reads FALLBACK
    if not hasattr(torch, "amp"):     # FALLBACK

Flags and helpers are followed into any file. Past four of them in a row, the reading is `ANY`.
"""

import re
from collections.abc import Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.knowledge.torch_api import Version, torch_for_vision
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes

ANY: Version = (0, 0)
FALLBACK: Version = (-1, 0)

MOST_STEPS = 4
_BUDGET = 150
IMPORT_ERRORS = names("ImportError ModuleNotFoundError")
MISSING_ERRORS = IMPORT_ERRORS | {"AttributeError"}
ANY_ERROR = names("Exception BaseException")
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
_RELEASE = re.compile(r"[a-z<>=~ ]*(\d+)\.(\d+)")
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
        self._package = package
        self._packages = {"torch", package}
        self._versions = {f"{name}{path}.__version__" for name in self._packages for path in ("", ".version")}
        self._readings: dict[tuple[Condition, int], Version] = {}

    def reading(self, condition: Condition, steps: int = MOST_STEPS) -> Version:
        key = (condition, steps)
        if key not in self._readings:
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
            case cst.Name() | cst.Attribute() | cst.Subscript():
                return self._read_flag(test, holds, steps)
            case cst.NamedExpr():
                return self.reading(Condition(test.value, holds), steps)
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
        tree = self._model.file_of(call).tree
        if self._written_release(call):
            # As in `compare_version("torch", ">=", "2.3")` and `RequirementCache("torch>=2.3")`.
            strings = [found for value in arguments if (found := _REQUIREMENT.match(nodes.string_value(value) or ""))]
            is_named = self._is_check_name(nodes.last_name(call.func)) or any(
                found[1] in self._packages for found in strings
            )
            if is_named or any(map(self._mentions_version, arguments)):
                words = " ".join(word.value for word in tree.nodes(cst.Name, call))
                operator = next((found[2] for found in strings if found[2]), None) or _operator_in(words)
                return _arm(operator, holds, self._release_in(call))
        return self._read_flag(call, holds, steps)

    def _read_flag(self, flag: cst.BaseExpression, holds: bool, steps: int) -> Version:
        """For a variable or a call: the weakest reading of what it may be given."""
        named = flag.func if isinstance(flag, cst.Call) else flag
        if self._is_outside_check(named):
            return _arm(_operator_in(self._model.file_of(flag).names.qualified(named) or ""), holds, ANY)
        values = self._given_to(flag)
        if not values and isinstance(flag, cst.Call):
            is_cast = self._model.file_of(flag).call_to(flag, "builtins.bool") and flag.args
            values = [flag.args[0].value] if is_cast else []
        if settings := [value for value in values if nodes.literal(value) is holds]:
            others = [value for value in values if value not in settings]
            is_fallback = all(self._is_set_for_old_release(setting, steps - 1) for setting in settings)
            return (
                FALLBACK
                if is_fallback or any(self._replaces_default(other, holds, steps - 1) for other in others)
                else ANY
            )
        return min((self.reading(Condition(value, holds), steps - 1) for value in values), default=ANY)

    def _given_to(self, flag: cst.BaseExpression) -> list[cst.BaseExpression]:
        """Its sources, except that `a and b` stays whole."""
        search, joined = self._model.flow.backward(flag, budget=_BUDGET), []
        for place in search:
            if isinstance(place.node, cst.BooleanOperation) and not place.path:
                joined.append(place.node)
                search.prune()
        made = (source.place.node for source in search.sources)
        return [*joined, *(node for node in made if node is not flag)] if search.is_complete else []

    def _is_set_for_old_release(self, setting: cst.BaseExpression, steps: int) -> bool:
        file = self._model.file_of(setting)
        handler = file.tree.enclosing(setting, cst.ExceptHandler)
        if handler and caught_by(handler) & MISSING_ERRORS and self._tries_package(handler):
            return True
        return any(self.reading(condition, steps) == FALLBACK for condition in file.guards.around(setting))

    def _replaces_default(self, value: cst.BaseExpression, default: bool, steps: int) -> bool:
        """Whether a flag is given `value` only on a newer release: `found = False`, then `try: ...; found = True`."""
        file = self._model.file_of(value)
        if not default and self._tries_package(value):
            return True
        conditions = file.guards.around(value, early_exits=False)
        return any(self.reading(Condition(test, not holds), steps) == FALLBACK for test, holds in conditions)

    def _tries_package(self, node: cst.CSTNode) -> bool:
        """Whether it is in a `try` that uses the package, and not one that looks for some other library."""
        file = self._model.file_of(node)
        attempt = file.tree.enclosing(node, cst.Try)
        words = file.tree.nodes(cst.Name, attempt.body) if attempt else ()
        spellings = (file.names.qualified(word) if file.scopes.is_read(word) else word.value for word in words)
        return any((spelling or "").partition(".")[0] in self._packages for spelling in spellings)

    def _looks_for_feature(self, node: cst.BaseExpression) -> bool:
        """Whether it asks what a part of torch has: `hasattr(torch, "x")`, `signature(torch.load).parameters`."""
        file = self._model.file_of(node)

        def is_probe(part: cst.BaseExpression) -> bool:
            call = file.call_to(part, _PROBES)
            subject = call.value(None, 0) if call else None
            name = (file.names.qualified(subject) if subject else None) or ""
            # `torch.version` describes the build.
            return name.partition(".")[0] in self._packages and name != "torch.version"

        return file.flow.depends_on(node, is_probe)

    def _is_version(self, side: cst.BaseExpression, other: cst.BaseExpression) -> bool:
        """A version that comes from unreadable code shows itself by its name, and by being compared with a release."""
        if self._mentions_version(side):
            return True
        tree = self._model.file_of(side).tree
        is_named = any(self._is_check_name(name.value) for name in tree.nodes(cst.Name, side))
        return is_named and bool(tree.nodes(cst.SimpleString, other)) and self._release_in(other) != ANY

    def _mentions_version(self, node: cst.BaseExpression) -> bool:
        """Whether it is computed from the package's version."""
        for place in self._model.flow.backward(node, through=_operands, budget=_BUDGET):
            file = self._model.file_of(place.node)
            reader = file.call_to(place.node, _VERSION_READERS)
            if reader and nodes.string_value(reader.value(None, 0)) in self._packages:
                return True
            if file.names.qualified(place.node) in self._versions or self._is_outside_check(place.node):
                return True
        return False

    def _is_outside_check(self, node: cst.BaseExpression) -> bool:
        name = self._model.file_of(node).names.qualified(node) or IN_FILE
        # `torch.torch_version` is a module, whose class wraps any version.
        return IN_FILE not in name and not name.startswith("torch.") and self._is_check_name(name.rpartition(".")[2])

    def _is_check_name(self, identifier: str | None) -> bool:
        spelled = (identifier or "").lower().replace("torch_vision", "torchvision").replace("pytorch", "torch")
        words = set(_WORD.findall(spelled))
        rest = words - self._packages - _FILLER_WORDS
        is_about_versions = bool(rest) and all(word in _VERSION_WORDS or word.isdigit() for word in rest)
        return is_about_versions and not words.isdisjoint(self._packages)

    def _release_in(self, node: cst.BaseExpression) -> Version:
        source, *others = [Place(node)] if self._written_release(node) else self._model.flow.sources(node)
        found = None if others else self._written_release(source.node)
        if found is None:
            return ANY
        return torch_for_vision(found) if not found[0] and self._package == "torchvision" else found

    def _written_release(self, node: cst.BaseExpression) -> Version | None:
        """The first `"2.3"`, `(2, 3)` or `f(2, 3)` in an expression."""
        for part in self._model.file_of(node).tree.nodes(cst.BaseExpression, node):  # type: ignore[type-abstract]
            items = part.elements if isinstance(part, cst.Tuple) else part.args if isinstance(part, cst.Call) else ()
            match [nodes.number_value(item.value) for item in items[:2]]:
                case [int(major), int(minor)]:
                    return major, minor
            if found := _RELEASE.match(nodes.string_value(part) or ""):
                return int(found[1]), int(found[2])
        return None


def caught_by(handler: cst.ExceptHandler) -> frozenset[str]:
    """The last names of the exceptions."""
    if handler.type is None:
        return ANY_ERROR
    errors = [item.value for item in handler.type.elements] if isinstance(handler.type, cst.Tuple) else [handler.type]
    return frozenset(filter(None, map(nodes.last_name, errors)))


def _operands(place: Place) -> Iterator[Place]:
    """What an expression is computed from. The search itself follows variables."""
    parts: list[cst.BaseExpression] = []
    match place.node:
        case cst.Call(func=func, args=arguments):
            parts = [func, *(argument.value for argument in arguments)]
        case cst.Attribute(value=owner) | cst.Subscript(value=owner):
            parts = [owner]
        case cst.BinaryOperation(left=left, right=right):
            parts = [left, right]
        case cst.Comparison(left=left, comparisons=links):
            parts = [left, *(link.comparator for link in links)]
        case cst.Tuple(elements=elements) | cst.List(elements=elements):
            parts = [] if place.path else [element.value for element in elements]
        case cst.ListComp(for_in=loop) | cst.GeneratorExp(for_in=loop):
            parts = [loop.iter]
    return (place.then(part, ()) for part in parts)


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
