"""The layers and parameters that a function builds, found backwards from an expression that holds them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import BindingKind, Function
from torchlint.semantic.infer.values import Instance
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.modules._containers import Containers
from torchlint_rules.modules._fates import Fate, Fates

# Whoever sets a new layer's mode or freezes it knows that it is no ordinary layer.
_PLAIN_TRANSFORMS = layers.MODULE_TRANSFORMS - names("eval train requires_grad_")
_SWITCHES = frozenset(keyword for keyword, _ in layers.WEIGHT_SWITCHES.values())
_LONGEST_CHAIN = 4
_HOLDERS = layers.MODULE_CONTAINERS | layers.PARAMETER_CONTAINERS | layers.WRAPPER_LAYERS
_SETS_WEIGHTS = names("requires_grad requires_grad_ load_state_dict from_pretrained pretrained weights copy_ _weight")


@dataclass(frozen=True)
class Built:
    """A new module or parameter."""

    call: cst.Call
    """The constructor, or the helper that returns it."""
    name: str
    """The qualified name of its class, if that is known."""
    has_weights: bool
    is_preset: bool = False
    """Whether its weights may be loaded or fixed, rather than random and meant to be learned."""


class Constructions:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._returned: dict[int, list[Built]] = {}

    def within(self, node: cst.BaseExpression, *, through_variables: bool = True) -> Iterator[Built]:
        """What the function around `node` builds, and `node` is or holds."""
        seen: set[int] = set()
        pending = [node]
        while pending:
            current = pending.pop()
            if id(current) in seen:
                continue
            seen.add(id(current))
            if isinstance(current, cst.Name | cst.Attribute):
                pending += reversed(list(self._held_by(current))) if through_variables else ()
            else:
                yield from self.made_by(current) if isinstance(current, cst.Call) else ()
                pending += reversed(self._parts(current))

    def returned_by(self, function: Function) -> list[Built]:
        """What a helper builds anew on each call, and keeps no hold of."""
        if id(function) not in self._returned:
            self._returned[id(function)] = []
            # Another decorator may cache the result.
            decorators = (nodes.dotted(each.decorator) for each in getattr(function, "decorators", ()))
            if all(name in ("staticmethod", "classmethod") for name in decorators):
                self._returned[id(function)] = [
                    replace(built, is_preset=built.is_preset or Fate.TENDED in fate)
                    for result in filter(None, self._model.calls.returns(function))
                    for built in self.within(result)
                    if Fate.STORED not in (fate := self._model.analysis(Fates).of(built.call))
                ]
        return self._returned[id(function)]

    def _held_by(self, variable: cst.Name | cst.Attribute) -> Iterator[cst.BaseExpression]:
        flow, scopes = self._model.variables, self._model.scopes
        name, function = nodes.dotted(variable), scopes.function_around(variable)
        if name is None or ("." in name and not flow.reaching(name, variable).complete):
            return
        for binding in flow.bindings(variable):
            is_whole = not binding.path or binding.kind is BindingKind.ITERATION
            if is_whole and scopes.function_around(binding.node) is function and binding.value:
                yield binding.value
                yield from (entry.value for entry in self._model.analysis(Containers).added(flow.uses(binding)))
                yield from self._attached(flow.uses(binding))

    def _attached(self, uses: Iterable[cst.BaseExpression]) -> Iterator[cst.BaseExpression]:
        """What is assigned to the attributes of a variable, as in `stage.norm = nn.LayerNorm(width)`."""
        members = (self._tree.parent(use) for use in uses)
        stores = (self._model.scopes.binding_at(each) for each in members if isinstance(each, cst.Attribute))
        for store in filter(None, stores):
            if store.assigned and store.name.rpartition(".")[2] not in ("weight", "bias"):
                yield store.assigned

    def _parts(self, node: cst.BaseExpression) -> list[cst.BaseExpression]:
        match node:
            case cst.IfExp():
                return [node.body, node.orelse]
            case cst.BooleanOperation():
                return [node.left, node.right]
            case cst.Subscript() | cst.NamedExpr():
                return [node.value]
            case cst.Call(func=cst.Attribute(attr=method, value=receiver)) if method.value in _PLAIN_TRANSFORMS:
                return [receiver]
            case cst.Call() if not self._model.analysis(Containers).kind(node):
                name = self._model.names.qualified(node.func)
                if name in layers.MODULE_DECORATORS or name == "builtins.enumerate":
                    return [argument.value for argument in node.args[:1]]
                cls = self._model.classes.resolve(node.func) if nodes.dotted(node.func) else None
                return [argument.value for argument in node.args] if cls and cls.is_module else self._handed_back(node)
        return [entry.value for entry in self._model.analysis(Containers).entries(node) if entry.value is not node]

    def _handed_back(self, call: cst.Call) -> list[cst.BaseExpression]:
        """The argument that a helper such as `zero_module(layer)` returns."""
        helper = self._helper(call.func, self._model.names.qualified(call.func) or "") if len(call.args) == 1 else None
        if helper is None:
            return []
        other, function = helper
        bindings = [other.variables.only_binding(each) for each in other.calls.returns(function)]
        is_argument = all(each and each.node in nodes.positional_parameters(function)[-1:] for each in bindings)
        return [call.args[0].value] if bindings and is_argument else []

    def made_by(self, call: cst.Call) -> Iterator[Built]:
        """What this call itself makes, apart from what it is given."""
        model = self._model
        name = model.names.qualified(call.func) or ""
        if name in layers.PARAMETERS:
            yield Built(call, name, has_weights=True)
        elif name == "copy.deepcopy":
            if any(map(model.summaries.weights.has_weights, model.values.of(call))):
                yield Built(call, "", has_weights=True, is_preset=True)
        elif made := model.values.constructed(call):
            if made.is_module and name not in _HOLDERS and nodes.last_name(call.func) != "from_pretrained":
                yield Built(call, made.name, model.summaries.weights.has_weights(made), self._is_preset(made, call))
        elif helper := self._helper(call.func, name):
            other, function = helper
            yield from (replace(built, call=call) for built in other.analysis(Constructions).returned_by(function))
        else:
            for cls, bound in self._classes_behind(call.func, 0):
                made = Instance(cls, call, is_module=True)
                is_switched = any(each.value in _SWITCHES for each in bound)
                has_weights = not is_switched and model.summaries.weights.has_weights(made)
                yield Built(call, "", has_weights, self._is_preset(made, call))

    def _classes_behind(self, callee: cst.BaseExpression, depth: int) -> Iterator[tuple[Class, list[cst.Name]]]:
        """The module classes that a variable such as `norm_layer=nn.LayerNorm` may hold, with `partial`'s keywords."""
        for origin in self._model.origins(callee) if depth < _LONGEST_CHAIN else ():
            sources: list[cst.BaseExpression | None] = []
            keywords = []
            if partial := self._model.call_to(origin, "functools.partial"):
                sources = [partial.value(None, 0)]
                keywords = [each.keyword for each in partial.node.args if each.keyword]
            elif isinstance(origin, cst.BooleanOperation):
                sources = [origin.left, origin.right]
            elif isinstance(origin, cst.Name | cst.Attribute):
                if (cls := self._model.classes.resolve(origin)) and cls.is_module:
                    yield cls, []
                sources = [
                    each.node.default for each in self._model.bindings(origin) if isinstance(each.node, cst.Param)
                ]
            for source in filter(None, sources):
                yield from ((cls, keywords + more) for cls, more in self._classes_behind(source, depth + 1))

    def _helper(self, callee: cst.BaseExpression, name: str) -> tuple[SemanticModel, Function] | None:
        path, _, short_name = name.rpartition(IN_FILE)
        if path and path != self._model.path and (other := self._model.of_file(path)):
            definitions = [binding.node for binding in other.scopes.module.bindings.get(short_name, ())]
            return (other, definitions[-1]) if definitions and isinstance(definitions[-1], cst.FunctionDef) else None
        target = self._model.calls.local_target(callee)
        return (self._model, target.function) if target and not self._model.calls.is_entry(target.function) else None

    def _is_preset(self, made: Instance, call: cst.Call) -> bool:
        if made.cls is None or CallSite(call).find("_weight"):
            return True
        return any(map(self._sets_weights, made.cls.mro))

    def _sets_weights(self, cls: Class) -> bool:
        definition = self._model.class_source(cls) if "__init__" in cls.members else None
        if definition is None:
            return False
        other, node = definition
        initialiser = other.classes.function_in(other.classes.of(node), "__init__")
        for name in other.tree.walk(initialiser.body, cst.Name) if initialiser else ():
            attribute = other.tree.parent(name)
            is_replaced = name.value == "data" and attribute and other.scopes.binding_at(attribute)
            if name.value in _SETS_WEIGHTS or is_replaced:
                return True
        return False
