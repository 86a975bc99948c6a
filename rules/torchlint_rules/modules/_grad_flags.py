"""When setting `requires_grad` on a module is no mistake."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes
from torchlint_rules.modules._stores import assignment_at

FLAG = "requires_grad"
_PARAMETER_ACCESSORS = ("weight", "parameters", "named_parameters")
_TRUE = cst.Name("True")

_Flags = dict[Hashable, list[cst.BaseExpression]]
"""By the identity of a module, the flags that its parameters really get."""


class GradFlags:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._flags: dict[cst.CSTNode, _Flags] = {}

    def has_own_flag(self, instance: Instance) -> bool:
        """Whether its class gives `requires_grad` a meaning."""
        cls = instance.cls
        if cls is None or cls.is_outside:
            return False
        return cls.defines(FLAG, "__setattr__") or any(
            other.classes.reads(other.classes.of(node), FLAG) for other, node in self._model.class_sources(cls)
        )

    def is_set_properly(self, module: cst.BaseExpression, flag: cst.BaseExpression) -> bool:
        """Whether the same function gives the same flag to the parameters of the module, or of what holds it."""
        scope = self._model.scopes.around(module).node
        if scope not in self._flags:
            self._flags[scope] = self._proper_flags(scope)
        if not self._flags[scope]:
            return False
        holders = (place.node for place in self._with_owners(module))
        identities = {identity for holder in holders for identity in self._model.flow.identities(holder)}
        others = (other for key in identities for other in self._flags[scope].get(key, ()) if other is not flag)
        return any(self._is_same(flag, other) for other in others)

    def _proper_flags(self, scope: cst.CSTNode) -> _Flags:
        flags: _Flags = defaultdict(list)
        for receiver, flag in self._settings(scope):
            for identity in self._model.flow.identities(self._module_of(receiver)):
                flags[identity].append(flag)
        return flags

    def _settings(self, scope: cst.CSTNode) -> Iterator[tuple[cst.BaseExpression, cst.BaseExpression]]:
        """Each module or tensor whose flag is set in a way that works, with the flag."""
        for member in self._tree.walk(scope, cst.Attribute, nested=False):
            if member.attr.value == "requires_grad_" and (call := self._tree.call_of(member)):
                yield member.value, call.args[0].value if call.args else _TRUE
            store = assignment_at(self._model, member) if member.attr.value == FLAG else None
            if store and not self._model.values.of(member.value).is_module:
                yield member.value, store.value

    def _module_of(self, receiver: cst.BaseExpression) -> cst.BaseExpression:
        """`m`, for `m`, `m.weight` and a loop's variable over `m.parameters()`."""
        for place in self._model.flow.backward(receiver, fields=False):
            member = place.node.func if isinstance(place.node, cst.Call) else place.node
            if (
                isinstance(member, cst.Attribute)
                and member.attr.value in _PARAMETER_ACCESSORS
                and self._tree.has(member)
            ):
                return member.value
        return receiver

    def _with_owners(self, module: cst.BaseExpression) -> Iterator[Place]:
        """The expressions for the module, and for the objects that it is taken from."""

        def owners(place: Place) -> Iterator[Place]:
            part = place.node.func if isinstance(place.node, cst.Call) else place.node
            if isinstance(part, cst.Attribute | cst.Subscript) and not self._model.file_of(part).names.qualified(part):
                yield place.then(part.value, ())

        search = self._model.flow.backward(module, through=owners, fields=False)
        return (place for place in search if not place.path and place.frame is None and self._tree.has(place.node))

    def _is_same(self, flag: cst.BaseExpression, other: cst.BaseExpression) -> bool:
        origins = self._model.origins
        theirs = [other] if other is _TRUE else origins(other)
        return any(_is_alike(ours, origin) for ours in origins(flag) for origin in theirs)


def _is_alike(first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
    if isinstance(literal := nodes.literal(first), int):
        return literal == nodes.literal(second)
    return first.with_changes(lpar=(), rpar=()).deep_equals(second.with_changes(lpar=(), rpar=()))
