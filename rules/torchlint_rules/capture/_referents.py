"""What the expressions of a traced callable refer to, and how to name that at the call that traces.

    runner = Runner(model)
    torch.jit.trace(runner.predict, x)    # in `predict`, `self` is *bound* to `runner`, so `self.net` is `runner.net`

A parameter is bound if it has its value before the trace starts: a method's `self`, a default, an argument of `partial`
or of the factory that made the function.
"""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import UNKNOWN, AbstractValue, Instance
from torchlint.syntax import nodes


class _Argument(NamedTuple):
    place: Place
    value: AbstractValue
    spelling: str | None


class Referents:
    def __init__(self, model: SemanticModel, trace: cst.Call) -> None:
        self.model = model
        self.trace = trace
        self._bound: dict[Binding, _Argument] = {}

    def bind(self, parameter: Binding, argument: Place) -> None:
        self._bound[parameter] = _Argument(argument, self.value(argument), self.spell(argument.node))

    def is_bound(self, binding: Binding) -> bool:
        return binding in self._bound

    def arguments(self, place: Place) -> Iterator[Place]:
        """A step for backward searches, from a read of a bound parameter."""
        if argument := self._argument_for(place.node):
            yield Place(argument.place.node, place.path, argument.place.frame)

    def value(self, place: Place) -> AbstractValue:
        node, home = place.node, self.model.file_of(place.node)
        if (argument := self._argument_for(node)) and argument.value != UNKNOWN:
            return argument.value
        if member := self._member(place):
            return self.value(member)
        value = home.flow.value_at_sources(node, place.frame)
        if value == UNKNOWN and isinstance(node, cst.Attribute):
            owners = self.value(place.then(node.value, ())).every(Instance)
            value = AbstractValue.union(home.values.attributes.of(owner, node.attr.value) for owner in owners) or value
        return value

    def spell(self, node: cst.BaseExpression) -> str | None:
        """How to write a name or a chain of attributes at the call that traces."""
        root, dotted = nodes.root_name(node), nodes.dotted(node)
        bindings = self.model.file_of(root).variables.bindings(root) if root and dotted else ()
        if root is None or dotted is None or not bindings:
            return None
        if bindings[0] in self._bound:
            spelling = self._bound[bindings[0]].spelling
            return spelling and spelling + dotted.removeprefix(root.value)
        visible = self.model.variables.reaching(root.value, self.trace, exact=False).bindings
        return dotted if set(visible) & set(bindings) else None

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
