"""Finds a tensor whose `.device` a fix can read."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.knowledge import layers, tensors
from torchlint.semantic.arguments import CallSite
from torchlint.semantic.inference.solver import Frame
from torchlint.semantic.names import IN_FILE
from torchlint.semantic.placement.trails import Meeting
from torchlint.semantic.scopes import Binding
from torchlint.semantic.values import Home, Instance, Plain, Proof, Tensor, Values
from torchlint.syntax import shapes
from torchlint.syntax.children import children

if TYPE_CHECKING:
    from torchlint.semantic.model import SemanticModel

_MOST_SOURCES = 200


@dataclass(frozen=True)
class Anchor:
    tensor: str
    """Source text."""
    is_sure: bool
    """Whether it is proven to be a tensor, and to be on the device of what the new tensor meets."""

    @property
    def device(self) -> str:
        return f"{self.tensor}.device"


class Anchors:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def at(self, place: cst.BaseExpression, meeting: Meeting | None) -> Anchor | None:
        """The best tensor that is bound, and not None, at `place`."""
        unsure = None
        for source, is_certain in self._sources(meeting) if meeting else ():
            is_partner = meeting is not None and source is meeting.partner
            anchor = self._usable(source, place, Proof.POSSIBLE if is_partner else Proof.LIKELY)
            if anchor and anchor.is_sure and is_certain:
                return anchor
            unsure = unsure or (anchor and Anchor(anchor.tensor, False))
        operators = self._arithmetic_on(meeting.partner) if meeting else []
        if unsure and not operators:
            return unsure
        guess = self._first_proven(self._shape_givers(place), place)
        guess = guess or self._weight(place) or self._first_proven(self._argument_reads(place), place)
        guess = guess or self._buried_weight(place)
        if guess:
            return Anchor(guess.tensor, False)
        return None if meeting and self._only_scales_the_next(meeting.partner, operators) else unsure

    def _arithmetic_on(self, partner: cst.BaseExpression | None) -> list[cst.CSTNode]:
        """The operators on a first argument, which is only presumed a tensor, if a number would do in all its uses."""
        binding = self._model.flow.only_binding(partner)
        if binding is None or not isinstance(binding.node, cst.Param) or binding.node.annotation:
            return []
        function = binding.scope.node
        is_first = isinstance(function, cst.FunctionDef) and binding.node in shapes.positional_parameters(function)[1:2]
        users = [self._tree.parent(use) for use in self._model.flow.uses(binding)] if is_first else []
        operators = [user.operator for user in users if isinstance(user, cst.BinaryOperation | cst.AugAssign)]
        is_plain = not any(isinstance(each, cst.MatrixMultiply) for each in operators)
        return list(operators) if is_plain and len(operators) == len(users) else []

    def _only_scales_the_next(self, partner: cst.BaseExpression | None, operators: list[cst.CSTNode]) -> bool:
        """As the first argument of `forward(scale, x)` does."""
        function = self._model.scopes.function_around(partner) if partner and operators else None
        required = [each for each in shapes.positional_parameters(function)[1:] if not each.default] if function else []
        return len(required) > 1 and all(isinstance(each, cst.Multiply | cst.Divide) for each in operators)

    def _shape_givers(self, place: cst.BaseExpression) -> Iterator[cst.Name]:
        """The variables in `place`, but not those that hold what it moves: they are somewhere else."""
        source = place
        while isinstance(source, cst.Call) and isinstance(source.func, cst.Attribute):
            if self._model.names.qualified(source.func):
                break
            source = source.func.value
        name = shapes.last_name(source.func) if isinstance(source, cst.Call) else None
        holds_data = not isinstance(source, cst.Call) or name == "from_numpy" or name in tensors.LIKE_FACTORIES
        names = self._tree.walk(place, cst.Name, nested=False)
        return (each for each in names if not (holds_data and (each is source or self._tree.is_inside(each, source))))

    def _sources(self, meeting: Meeting) -> Iterator[tuple[cst.BaseExpression, bool]]:
        """The partner, then what it takes its device from, each with whether that is certain."""
        pending: deque[tuple[cst.CSTNode, Frame | None, bool]] = deque()
        if meeting.partner:
            pending.append((meeting.partner, meeting.frame, True))
        seen: set[int] = set()
        for _ in range(_MOST_SOURCES):
            if not pending:
                return
            node, frame, is_certain = pending.popleft()
            if id(node) not in seen:
                seen.add(id(node))
                if isinstance(node, cst.Name | cst.Attribute | cst.Subscript):
                    yield node, is_certain
                is_certain = is_certain and not self._is_outside_call(node)
                pending += ((part, home, is_certain) for part, home in self._behind(node, frame))

    def _is_outside_call(self, node: cst.CSTNode) -> bool:
        """A function that is neither torch's nor readable may put its result anywhere, as `lengths_of(x)` does."""
        name = self._model.names.qualified(node.func) if isinstance(node, cst.Call) else None
        return name is not None and IN_FILE not in name and not name.startswith(("torch.", "einops.", "builtins."))

    def _behind(self, node: cst.CSTNode, frame: Frame | None) -> Iterator[tuple[cst.CSTNode, Frame | None]]:
        if isinstance(node, cst.Name):
            for binding in self._model.flow.bindings(node):
                home = self._model.values.frame_of(binding, frame)
                if isinstance(binding.node, cst.Param) and home:
                    if argument := home.callee.argument_for(binding.node, home.call):
                        yield argument, home.caller
                elif binding.value:
                    yield binding.value, frame
            return
        yield from ((part, frame) for part in self._device_givers(node))

    def _device_givers(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        if isinstance(node, cst.Attribute):
            return [] if node.attr.value in ("shape", "dtype", "ndim") else [node.value]
        if isinstance(node, cst.Subscript):
            return [node.value]
        if isinstance(node, cst.IfExp):
            return [node.body, node.orelse]
        if not isinstance(node, cst.Call):
            return children(node)
        name = shapes.last_name(node.func)
        arguments: list[cst.CSTNode] = [argument.value for argument in node.args]
        if device := CallSite(node).value("device"):
            return [device]
        if name in ("cuda", "cpu", "size", "len") or name in tensors.NUMBER_METHODS:
            return []
        if name in ("to", "type_as") and not all(
            self._model.values.of(each.value).is_just(Plain.DTYPE) for each in node.args
        ):
            return arguments[:1]
        is_method = isinstance(node.func, cst.Attribute) and self._model.values.of(node.func.value).tensor
        return [node.func] if is_method else [*arguments, node.func]

    def _usable(self, source: cst.BaseExpression, place: cst.CSTNode, proof: Proof = Proof.LIKELY) -> Anchor | None:
        root = shapes.root_name(source)
        if root is None or not self._model.scopes.is_read(root) or not _is_plain_path(source):
            return None
        here = self._model.flow.reaching(root.value, place)
        if not set(here.bindings) & set(self._model.flow.bindings(root)):
            return None
        if not self._model.guards.is_set_at(root.value, place):
            return None
        if source is root:
            if not self._is_ready(root, here.bindings, place):
                return None
            values = Values.union(map(self._model.values.of_binding, here.bindings))
            if not values.is_tensor() and any(map(self._model.values.evidence.may_be_container, here.bindings)):
                return None
        else:
            values = self._model.values.of(source)
            if Plain.NONE in values or not self._runs_with(source, place):
                return None
            if isinstance(source, cst.Subscript) and self._model.values.of(source.value).is_tensor():
                return None
        if _has_weight_attribute(values):
            return Anchor(f"{self._tree.text(source)}.weight", True)
        if values.is_tensor(proof) and all(each.home is Home.MODEL for each in values.each(Tensor)):
            return Anchor(self._tree.text(source), values.is_tensor())
        return None

    def _is_ready(self, variable: cst.Name, here: Collection[Binding], place: cst.CSTNode) -> bool:
        """Whether what `variable` is where it stands can be trusted at `place`, where it has the bindings `here`."""
        flow, evidence = self._model.flow, self._model.values.evidence
        # It is yet to be unpacked or converted, as by `if isinstance(x, list): x = x[0]`.
        doubtful = [use for each in here if evidence.is_in_doubt(each) for use in flow.uses(each)]
        is_converted = any(set(flow.bindings(use)) - set(here) for use in doubtful)
        if is_converted or (doubtful and not self._runs_with(variable, place)):
            return False
        # An argument that only some branches use may be None on the others.
        untyped = (each for each in here if isinstance(each.node, cst.Param) and each.node.annotation is None)
        return all(any(self._runs_with(use, place) for use in flow.uses(each)) for each in untyped)

    def _runs_with(self, source: cst.CSTNode, place: cst.CSTNode) -> bool:
        """Whether `source` is evaluated under no condition that `place` lacks, so that `self.x` exists there."""
        guards = self._model.guards
        return {each.key() for each in guards.around(source)} <= {each.key() for each in guards.around(place)}

    def _weight(self, place: cst.CSTNode) -> Anchor | None:
        method = self._model.classes.module_method_around(place)
        if method and method.name != "__init__" and not method.owner.outside_bases.isdisjoint(layers.ALWAYS_WEIGHTED):
            return Anchor(f"{method.self_name}.weight", False)
        for attribute, values in self._own_attributes(place):
            if _has_weight_attribute(values):
                return Anchor(f"{attribute}.weight", False)
            if all(isinstance(each, Tensor) and each.is_parameter for each in values):
                return Anchor(attribute, False)
        return None

    def _buried_weight(self, place: cst.CSTNode) -> Anchor | None:
        """The last resort, since it reads worse than an input."""
        for attribute, values in self._own_attributes(place):
            if path := self._path_to_weight(values):
                return Anchor(attribute + path, False)
        return None

    def _path_to_weight(self, values: Values) -> str | None:
        layer = values.only(Instance)
        if layer is None or Plain.NONE in values:
            return None
        if _has_weight_attribute(values):
            return ".weight"
        if layer.name in layers.OTHER_WEIGHTS:
            return f".{layers.OTHER_WEIGHTS[layer.name]}"
        arguments = layer.creation.args if layer.creation and layer.name == "torch.nn.Sequential" else ()
        for index, argument in enumerate(takewhile(lambda each: not each.star, arguments)):
            if isinstance(argument.value, cst.Call) and (
                path := self._path_to_weight(self._model.values.of(argument.value))
            ):
                return f"[{index}]{path}"
        return None

    def _own_attributes(self, place: cst.CSTNode) -> Iterator[tuple[str, Values]]:
        """Those that `__init__` always sets on the module that `place` is in a later method of, as written there."""
        method = self._model.classes.module_method_around(place)
        initialiser = self._model.classes.find_method(method.owner, "__init__") if method else None
        if method is None or initialiser is None or method.node is initialiser:
            return
        scope = self._model.scopes.inside(initialiser)
        for name, bindings in scope.bindings.items():
            own = self._model.classes.own_attribute(bindings[0].node)
            if own and self._model.flow.at_end(scope, name).complete:
                yield f"{method.self_name}.{own[1]}", self._model.values.attributes.in_class(method.owner, own[1])

    def _first_proven(self, reads: Iterable[cst.BaseExpression], place: cst.CSTNode) -> Anchor | None:
        """Having a `.shape` or the like is proof enough. Being the first argument is not."""
        for read in reads:
            anchor = self._usable(read, place)
            bindings = self._model.bindings(read)
            if anchor and (anchor.is_sure or any(map(self._model.values.evidence.is_used_as_array, bindings))):
                return anchor
        return None

    def _argument_reads(self, place: cst.CSTNode) -> Iterator[cst.BaseExpression]:
        function = self._model.scopes.function_around(place)
        for param in shapes.parameters(function) if function else ():
            if binding := self._model.scopes.binding_at(param):
                yield from self._model.flow.uses(binding)[:1]


def _has_weight_attribute(values: Values) -> bool:
    return bool(values) and all(isinstance(each, Instance) and each.name in layers.ALWAYS_WEIGHTED for each in values)


def _is_plain_path(node: cst.BaseExpression) -> bool:
    """Whether reading it twice is harmless: `a.b["c"]`."""
    if isinstance(node, cst.Subscript):
        index = node.slice[0].slice
        is_key = (
            len(node.slice) == 1 and isinstance(index, cst.Index) and shapes.literal(index.value) not in (..., None)
        )
        return is_key and _is_plain_path(node.value)
    return _is_plain_path(node.value) if isinstance(node, cst.Attribute) else isinstance(node, cst.Name)
