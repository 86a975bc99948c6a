"""What the expressions of a traced callable refer to, and how to name that at the call that traces.

    runner = Runner(model)
    torch.jit.trace(runner.predict, x)    # in `predict`, `self` is *bound* to `runner`, so `self.net` is `runner.net`

A parameter is bound if it has its value before the trace starts: a method's `self`, a default, an argument of `partial`
or of the factory that made the function.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.index.writes import Key, KeyKind
from torchlint.semantic.infer.values import UNKNOWN, AbstractValue, Confidence, Container, Instance, Primitive
from torchlint.semantic.resolve.functions import method_of
from torchlint.syntax import nodes
from torchlint_rules.capture._sourced_values import model_shown_by_use, module_made_at

ANY_MEMBER = Key(KeyKind.SUBSCRIPT)
TRACED = "<traced>"
"""Spells the module that is traced, which may have no name."""


class _Argument(NamedTuple):
    place: Place
    value: AbstractValue
    spelling: str | None


class Referents:
    def __init__(self, model: SemanticModel, trace: cst.Call) -> None:
        self.model = model
        self.trace = trace
        self.module: cst.BaseExpression | None = None
        """The argument of the call, if that is a module."""
        self._bound: dict[Binding, _Argument] = {}

    def bind(self, parameter: Binding, argument: Place) -> None:
        self._bound[parameter] = _Argument(argument, self.value(argument), self.spell(argument.node))

    def bind_constructor(self, instance: Instance) -> None:
        """An object may keep what it was made with, and the callers of its class may be in another file."""
        initialiser = method_of(self.model, instance.cls, "__init__") if instance.cls else None
        if initialiser is None or instance.site is None:
            return
        if self.model.file_of(instance.site).calls.callees(instance.site).only is None:
            return
        scopes = self.model.file_of(initialiser.function).scopes
        for param in nodes.parameters(initialiser.function):
            argument, binding = initialiser.argument_for(param, instance.site), scopes.binding_at(param)
            if argument and binding:
                self.bind(binding, Place(argument))

    def is_bound(self, binding: Binding) -> bool:
        return binding in self._bound

    def arguments(self, place: Place) -> Iterator[Place]:
        """A step for backward searches, from a read of a bound parameter."""
        if argument := self._argument_for(place.node):
            yield Place(argument.place.node, place.path, argument.place.frame)

    def aliases(self, start: Place) -> Iterator[Place]:
        """The expressions that the value came by. From a bound parameter, the way leads only to its argument."""
        search = self.model.flow.backward(Place(start.node, frame=start.frame), callers=True)
        for place in search:
            for argument in self.arguments(place):
                search.prune()
                search.add(argument)
            if not place.path:
                yield place

    def value(self, place: Place) -> AbstractValue:
        node, home = place.node, self.model.file_of(place.node)
        if (argument := self._argument_for(node)) and argument.value != UNKNOWN:
            return argument.value
        if member := self._member(place):
            return self.value(member)
        if isinstance(node, cst.Attribute) and (given := self._given_to_constructor(place)):
            return given
        value = home.flow.value_at_sources(node, place.frame)
        if value == UNKNOWN and isinstance(node, cst.Attribute):
            owners = self.value(place.then(node.value, ())).every(Instance)
            value = AbstractValue.union(home.values.attributes.of(owner, node.attr.value) for owner in owners) or value
        if _is_vague(value):
            return self._at_sources(Place(node, frame=place.frame)) or value
        container = value.only(Container)
        if container and Primitive.UNKNOWN in container.any_item:
            members = self._at_sources(Place(node, (ANY_MEMBER,), place.frame))
            return AbstractValue.of(Container((members,), is_mapping=container.is_mapping)) if members else value
        return value

    def name_for(self, place: Place) -> str | None:
        """Like `spell`, or else the name of a variable that the object came from."""
        if spelling := self.spell(place.node):
            return spelling
        if len(self.model.flow.sources(place)) > 1:
            return None
        for alias in self.aliases(place):
            home = self.model.file_of(alias.node)
            if not isinstance(alias.node, cst.Name | cst.Attribute) or len(home.bindings(alias.node)) > 1:
                return None
            if spelling := self.spell(alias.node):
                return spelling
            if self._is_open_parameter(alias.node):
                return None
        return None

    def spell(self, node: cst.BaseExpression) -> str | None:
        """How to write a name or a chain of attributes at the call that traces."""
        if node is self.module:
            return TRACED
        root, dotted = nodes.root_name(node), nodes.dotted(node)
        bindings = self.model.file_of(root).variables.bindings(root) if root and dotted else ()
        if root is None or dotted is None or not bindings:
            return None
        if bindings[0] in self._bound:
            spelling = self._bound[bindings[0]].spelling
            return spelling and spelling + dotted.removeprefix(root.value)
        visible = self.model.variables.reaching(root.value, self.trace, exact=False).bindings
        return dotted if set(visible) & set(bindings) else None

    def _given_to_constructor(self, attribute: Place) -> AbstractValue | None:
        """For `self.name` that only keeps a bound parameter, whatever the class's other instances are given."""
        if not self.model.file_of(attribute.node).classes.own_attribute(attribute.node):
            return None
        arguments = [self._argument_for(source.node) for source in self.model.flow.sources(attribute.node)]
        values = [argument.value for argument in arguments if argument and not _is_vague(argument.value)]
        return AbstractValue.union(values) if len(values) == len(arguments) else None

    def _at_sources(self, place: Place) -> AbstractValue | None:
        """With what bound parameters, builders and libraries' objects give. None if a source is still unknown."""
        found = []
        for source in self.model.flow.sources(place, callers=True, wrappers=True):
            if source.path:
                return None
            argument, seen = self._argument_for(source.node), self.model.file_of(source.node).values
            value = argument.value if argument else seen.of(source.node, source.frame)
            if _is_vague(value):
                value = module_made_at(self.model, source) or model_shown_by_use(self.model, source)
            if not value:
                return None
            found.append(value)
        return AbstractValue.union(found)

    def _is_open_parameter(self, node: cst.BaseExpression) -> bool:
        """Whether several calls may each give it another object."""
        home = self.model.file_of(node)
        binding = home.variables.only_binding(node)
        function = binding.scope.node if binding and isinstance(binding.node, cst.Param) else None
        is_open = isinstance(function, cst.FunctionDef) and len(home.calls.callers(function)) != 1
        return is_open and not self._argument_for(node)

    def _argument_for(self, node: cst.BaseExpression) -> _Argument | None:
        binding = self.model.file_of(node).variables.only_binding(node) if isinstance(node, cst.Name) else None
        return self._bound.get(binding) if binding else None

    def _member(self, place: Place) -> Place | None:
        """The argument that `layers[1]` picks from `nn.Sequential(...)`."""
        if not isinstance(place.node, cst.Subscript):
            return None
        container = self.value(place.then(place.node.value, ())).only(Instance)
        index = nodes.number_value(getattr(place.node.slice[0].slice, "value", None))
        if container is None or container.site is None or container.name != "torch.nn.Sequential":
            return None
        given, values = container.site.args, self.model.file_of(container.site).values
        is_plain = all(not argument.star and values.of(argument.value).is_module for argument in given)
        is_there = isinstance(index, int) and -len(given) <= index < len(given)
        return Place(given[int(index or 0)].value) if is_plain and is_there else None


def _is_vague(value: AbstractValue) -> bool:
    """The solver takes whatever has a `.to(device)` for a possible tensor."""
    return Primitive.UNKNOWN in value or (value.tensor is not None and value.tensor.confidence is Confidence.POSSIBLE)
