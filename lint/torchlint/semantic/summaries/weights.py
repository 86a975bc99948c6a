"""Whether a module holds parameters.

For one of the project's classes that is so if its `__init__`, or a helper that this calls, builds a parameter or a
module with some. This is a must analysis as far as the code shows: False also means unknown.
"""

from collections.abc import Iterator

import libcst as cst

from torchlint.knowledge import layers
from torchlint.semantic.dataflow.flow import ValueFlow
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.fixpoint import Fixpoint, Lattice
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.infer.values import Container, Instance, Tensor, Value
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import method_of
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_SWITCHES = frozenset(keyword for keyword, _ in layers.WEIGHT_SWITCHES.values())
_FLAGS = Lattice(False, False)


class _Questions(Fixpoint):
    """Apart from those about values, which they ask but are never asked by."""


class Weights:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file
        self._solver = file.analysis(Solver)
        self._fixpoint = file.shared(_Questions)

    def has_weights(self, value: Value) -> bool:
        """Whether it is known to be, or to hold, a parameter."""
        if isinstance(value, Tensor):
            return value.is_parameter
        if isinstance(value, Container):
            return any(map(self.has_weights, value.any_item))
        if not isinstance(value, Instance) or not value.is_module:
            return False
        if value.has_weights or value.is_pretrained:
            return True
        if value.members:
            return any(map(self.has_weights, value.members))
        switch = layers.WEIGHT_SWITCHES.get(value.name)
        if switch and value.site and (given := CallSite(value.site).value(*switch)):
            return nodes.literal(given) is True
        return value.cls is not None and self.holds_weights(value.cls)

    def holds_weights(self, cls: Class) -> bool:
        """Whether the initialiser of a module class, or of an ancestor, builds something with parameters."""
        if any(
            name in layers.WEIGHTED_LAYERS or layers.OUTSIDE_WEIGHTED_LAYERS.fullmatch(name)
            for name in cls.outside_bases
        ):
            return True
        initialisers = (
            method_of(self._file, ancestor, "__init__") for ancestor in cls.mro if "__init__" in ancestor.members
        )
        return any(self.builds_weights_in(initialiser.function) for initialiser in initialisers if initialiser)

    def builds_weights_in(self, function: Function) -> bool:
        """Whether a function of any file, or a helper that it calls, makes something with parameters."""
        home = self._file.file_of(function)
        calls = home.tree.nodes(cst.Call, function.body)
        return self._fixpoint.solve(
            id(function), lambda: any(map(home.analysis(Weights)._makes_weights, calls)), _FLAGS
        )

    def classes_called(self, call: cst.Call) -> Iterator[tuple[Class, bool]]:
        """The module classes that a variable such as `norm_layer=nn.LayerNorm` may hold.

        Each comes with whether `partial` has set the argument that decides if it has weights.
        """

        def further(place: Place) -> Iterator[Place]:
            home = self._file.file_of(place.node)
            if (bound := home.call_to(place.node, "functools.partial")) and bound.positional:
                is_switched = place.label or any(bound.find(keyword) for keyword in _SWITCHES)
                yield place.then(bound.positional[0].value).labelled(bool(is_switched))
            parameters = (binding.node for binding in home.bindings(place.node))
            yield from (
                place.then(param.default) for param in parameters if isinstance(param, cst.Param) and param.default
            )

        is_variable = isinstance(call.func, cst.Subscript) or self._file.bindings(call.func)
        for place in self._file.analysis(ValueFlow).backward(call.func, through=further) if is_variable else ():
            home = self._file.file_of(place.node)
            cls = home.classes.resolve(place.node) if not place.path and nodes.dotted(place.node) else None
            if cls and cls.is_module:
                yield cls, bool(place.label)

    def _makes_weights(self, call: cst.Call) -> bool:
        name = self._file.names.qualified(call.func)
        if name in layers.PARAMETERS:
            return True
        if name == "copy.deepcopy":
            return any(map(self.has_weights, self._solver.of(call)))
        if made := self._solver.constructed(call):
            return self.has_weights(made)
        functions = [callee.function for callee in self._solver.calls.callees(call).all if callee.gives_result]
        if functions:
            return any(
                not self._solver.calls.is_entry(helper) and self.builds_weights_in(helper) for helper in functions
            )
        classes = (cls for cls, is_switched in self.classes_called(call) if not is_switched)
        return any(self.has_weights(Instance(cls, call, is_module=True)) for cls in classes)
