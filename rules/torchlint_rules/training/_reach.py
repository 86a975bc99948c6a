"""The calls that running a piece of code makes, those in this file's helpers included."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.training import MODULE_METHODS
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.resolve.functions import Callee
from torchlint.syntax import nodes

_DEEPEST_HELPER = 3
_TRANSPARENT_PACKAGES = ("torch.", "builtins.", "copy.", "itertools.")


@dataclass(frozen=True, eq=False)
class Reached:
    call: cst.Call
    site: cst.Call
    """The outermost call on the way to it: itself, unless it is in a helper."""
    arguments: Mapping[int, str | None]
    """What the outermost caller calls the helpers' parameters, by their `id`."""
    is_entered: bool = False
    """Whether the callee's own calls are reached too."""


class Reach:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._within: dict[int, list[Reached]] = {}

    def within(self, block: cst.CSTNode) -> list[Reached]:
        if id(block) not in self._within:
            self._within[id(block)] = self.through(self._tree.walk(block, cst.Call, nested=False))
        return self._within[id(block)]

    def through(self, calls: Iterable[cst.Call]) -> list[Reached]:
        return [reached for call in calls for reached in self._from(call, call, {}, set(), 0)]

    def name(self, node: cst.CSTNode | None, arguments: Mapping[int, str | None] | None = None) -> str | None:
        """The dotted name of an object, seen through local aliases, in the words of the outermost caller."""
        if isinstance(node, cst.Attribute):
            owner = self.name(node.value, arguments)
            return owner and f"{owner}.{node.attr.value}"
        if not isinstance(node, cst.Name):
            return None
        binding = self._model.variables.only_binding(node)
        if binding and nodes.dotted(binding.assigned) and self._model.cfg.is_written_before(binding.node, node):
            return self.name(binding.assigned, arguments)
        first = binding.scope.bindings[binding.name][0] if binding else next(iter(self._model.bindings(node)), None)
        return (arguments or {}).get(id(first.node), node.value) if first else node.value

    def exposes(self, reached: Reached, name: str) -> bool:
        """Whether the call runs code that can't be seen from here, and that can get at the object called `name`."""
        call = reached.call
        qualified = self._model.names.qualified(call.func) or ""
        if reached.is_entered or qualified.startswith(_TRANSPARENT_PACKAGES):
            return False
        given = (self.name(part, reached.arguments) for argument in call.args for part in _parts(argument.value))
        if any(_holds(each, name) for each in given) or self._is_callback(call):
            return True
        if not isinstance(call.func, cst.Attribute) or self.name(call.func, reached.arguments) == name:
            return False
        if own := self._model.classes.own_attribute(call.func):
            cls, attribute = own
            is_method = cls.defines(attribute) or (cls.has_unknown_base and not self._model.classes.stores(*own))
            if not is_method:
                return False
        receiver = call.func.value
        if isinstance(receiver, cst.Call) and nodes.dotted(receiver.func) == "super":
            return "." in name
        is_own_method = call.func.attr.value not in MODULE_METHODS and _holds(
            self.name(receiver, reached.arguments), name
        )
        return is_own_method and not self._model.values.of(receiver).is_tensor()

    def _is_callback(self, call: cst.Call) -> bool:
        """A parameter that is called for its effect may be a closure over anything."""
        binding = self._model.variables.only_binding(call.func)
        is_given = binding is not None and binding.kind in (BindingKind.PARAMETER, BindingKind.ITERATION)
        is_for_effect = is_given and isinstance(self._tree.parent(call), cst.Expr)
        return is_for_effect and not self._model.analysis(_actions.Training).is_used_as_module(call.func)

    def _from(
        self, call: cst.Call, site: cst.Call, arguments: Mapping[int, str | None], seen: set[object], depth: int
    ) -> Iterator[Reached]:
        callee = self._model.calls.local_target(call.func) if depth < _DEEPEST_HELPER else None
        if callee is None or self._model.calls.is_entry(callee.function) or _is_stub(callee):
            yield Reached(call, site, arguments)
            return
        yield Reached(call, site, arguments, is_entered=True)
        passed = self._passed(call, callee, arguments)
        if (key := tuple(passed.items()) or id(callee.function)) not in seen:
            seen.add(key)
            for inner in self._tree.walk(callee.function.body, cst.Call, nested=False):
                yield from self._from(inner, site, {**arguments, **passed}, seen, depth + 1)

    def _passed(self, call: cst.Call, callee: Callee, arguments: Mapping[int, str | None]) -> dict[int, str | None]:
        parameters = nodes.parameters(callee.function)
        passed = {id(param): self.name(callee.argument_for(param, call), arguments) for param in parameters}
        if callee.implicit and parameters:
            is_super = isinstance(call.func, cst.Attribute) and isinstance(call.func.value, cst.Call)
            receiver = call.func.value if isinstance(call.func, cst.Attribute) else call.func
            passed[id(parameters[0])] = parameters[0].name.value if is_super else self.name(receiver, arguments)
        return passed


def _holds(owner: str | None, name: str) -> bool:
    return owner is not None and f"{name}.".startswith(f"{owner}.")


def _parts(node: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    if isinstance(node, cst.Tuple | cst.List | cst.Set | cst.Dict):
        for element in node.elements:
            yield from _parts(element.value)
    else:
        yield node


def _is_stub(callee: Callee) -> bool:
    """A method that does nothing is there for a subclass to fill in."""
    body = callee.function.body
    return isinstance(body, cst.BaseSuite) and all(
        isinstance(each, cst.Pass | cst.Raise) or (isinstance(each, cst.Expr) and not isinstance(each.value, cst.Call))
        for each in nodes.statements(body)
    )


from torchlint_rules.training import _actions  # noqa: E402  CYCLE
