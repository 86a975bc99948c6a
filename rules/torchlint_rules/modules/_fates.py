"""Follows a new layer or parameter forwards, to learn whether a module comes to own it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Flag, auto

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.infer.values import Container
from torchlint.syntax import nodes
from torchlint_rules.modules._containers import Containers

_MOST_PLACES = 400
_REGISTRARS = names("add_module register_module register_parameter setattr __setattr__")
_ADDS_ONE = names("append insert setdefault")
_ADDS_ALL = names("extend update")
_KEEP_ITEMS = names("list tuple dict zip enumerate reversed sorted iter", "builtins.") | names(
    "collections.OrderedDict itertools.chain"
)
_SAME_THING = (layers.MODULE_TRANSFORMS - names("eval train")) | names("values items copy")
_RANDOM_FILLS = names(
    "normal_ uniform_ trunc_normal_ xavier_normal_ xavier_uniform_ kaiming_normal_ kaiming_uniform_ orthogonal_"
)


class Fate(Flag):
    DROPPED = 0
    STORED = auto()
    """Something that outlives the function holds it."""
    OWNED = auto()
    """A module has registered it, or may have, or the code trains it by hand."""
    TENDED = auto()
    """Its weights or its mode may be set by hand."""
    COPIED = auto()
    """It is a template, which is copied on its own."""
    REGISTERED = STORED | OWNED


# An expression, and how many plain containers lie between its value and the layer.
_Place = tuple[cst.BaseExpression, int]
_Steps = Iterator[_Place | Fate]


class Fates:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def of(self, layer: cst.BaseExpression) -> Fate:
        """What becomes of it in this file. Being returned is not followed."""
        fate = Fate.DROPPED
        seen: set[int] = set()
        pending: list[_Place] = [(layer, 0)]
        while pending:
            node, depth = pending.pop()
            if len(seen) > _MOST_PLACES:
                return Fate.REGISTERED | Fate.TENDED
            if id(node) not in seen:
                seen.add(id(node))
                for step in self._steps(node, max(depth, 0)):
                    if isinstance(step, Fate):
                        fate |= step
                    else:
                        pending.append(step)
        return fate

    def _steps(self, node: cst.BaseExpression, depth: int) -> _Steps:
        parent = self._tree.parent(node)
        outer = self._tree.parent(parent) if parent else None
        match parent:
            case cst.BaseElement() | cst.BaseDictElement() if isinstance(outer, cst.BaseExpression):
                yield outer, depth + (not isinstance(parent, cst.StarredElement | cst.StarredDictElement))
            case cst.ListComp() | cst.GeneratorExp() | cst.DictComp():
                yield parent, depth + 1
            case cst.BinaryOperation() if depth:
                yield parent, depth
            case cst.IfExp() | cst.BooleanOperation() if node is not getattr(parent, "test", None):
                yield parent, depth
            case cst.Subscript():
                yield parent, depth - isinstance(parent.slice[0].slice, cst.Index)
            case cst.Assign():
                for target in parent.targets:
                    yield from self._assigned(target.target, depth)
            case cst.AnnAssign() | cst.NamedExpr() if node is parent.value:
                yield from self._assigned(parent.target, depth)
                yield from [(parent, depth)] if isinstance(parent, cst.NamedExpr) else ()
            case cst.AugAssign() if depth:
                yield from (self._added_to if node is parent.value else self._assigned)(parent.target, depth)
            case cst.For() | cst.CompFor() if node is parent.iter:
                yield from self._assigned(parent.target, depth - 1, unpacking=0)
            case cst.Attribute():
                yield from self._member(parent, depth)
            case cst.Arg() if isinstance(outer, cst.Call):
                yield from self._passed(parent, outer, depth - bool(parent.star))

    def _assigned(self, target: cst.BaseExpression, depth: int, unpacking: int = 1) -> _Steps:
        if isinstance(target, cst.Tuple | cst.List):
            for element in target.elements:
                yield from self._assigned(element.value, depth - unpacking, unpacking)
        elif isinstance(target, cst.Subscript):
            yield from self._added_to(target.value, depth + 1)
        elif binding := self._model.scopes.binding_at(target):
            yield from _at(self._model.variables.uses(binding), depth)
            if binding.name in binding.scope.declared:
                yield Fate.STORED
        if isinstance(target, cst.Attribute):
            own = self._model.classes.own_attribute(target)
            if own and depth > 0:
                yield Fate.STORED
                yield from _at(self._model.classes.reads(*own), depth)
            elif isinstance(target.value, cst.Name) and self._is_new_module(target.value):
                yield from self._added_to(target.value, depth)
            else:
                yield Fate.REGISTERED

    def _is_new_module(self, variable: cst.Name) -> bool:
        origins = self._model.origins(variable)
        return all(self._model.call_to(each, layers.TORCH_MODULES) for each in origins)

    def _added_to(self, container: cst.BaseExpression, depth: int) -> _Steps:
        while isinstance(container, cst.Subscript):
            container, depth = container.value, depth + 1
        bindings = self._model.bindings(container)
        made = [binding.assigned for binding in bindings if binding.assigned and not nodes.is_none(binding.assigned)]
        is_plain = bool(made) and all(self._is_plain(each) for each in made)
        is_local = isinstance(container, cst.Name) and bool(made)
        if not is_plain and not is_local:
            yield Fate.REGISTERED
            return
        for binding in bindings:
            if isinstance(binding.node, cst.BaseExpression):
                yield from self._assigned(binding.node, depth if is_plain else 0)
            if not isinstance(binding.scope.node, cst.FunctionDef):
                yield Fate.STORED
        # A local that stands for something else, such as `self.blocks`, may be registered already.
        if not is_plain and not all(isinstance(each, cst.Call) for each in made):
            yield Fate.REGISTERED

    def _is_plain(self, node: cst.BaseExpression) -> bool:
        return bool(self._model.analysis(Containers).kind(node) or self._model.values.of(node).every(Container))

    def _member(self, member: cst.Attribute, depth: int) -> _Steps:
        name, user = member.attr.value, self._tree.parent(member)
        if isinstance(user, cst.Call) and user.func is member:
            if name in _SAME_THING:
                yield user, depth
            elif name in ("pop", "get"):
                yield user, depth - 1
            elif name not in _ADDS_ONE | _ADDS_ALL | _REGISTRARS | {"forward"}:
                yield Fate.TENDED
        elif name in ("weight", "training") or self._model.scopes.binding_at(member):
            uses = (each for each in self._tree.ancestors(member) if isinstance(each, cst.Call))
            call = next(uses, None)
            if call is None or nodes.last_name(call.func) not in _RANDOM_FILLS:
                yield Fate.TENDED
        # A module that lists a layer's parameters may register those, and not the layer.
        if name.startswith(("weight", "bias")) and isinstance(user, cst.Element):
            yield member, 0

    def _passed(self, argument: cst.Arg, call: cst.Call, depth: int) -> _Steps:
        method, name = nodes.last_name(call.func), self._model.names.qualified(call.func) or ""
        if method in _REGISTRARS:
            yield Fate.REGISTERED
        elif isinstance(call.func, cst.Attribute) and method in _ADDS_ONE | _ADDS_ALL:
            yield from self._added_to(call.func.value, depth + (method in _ADDS_ONE or bool(argument.keyword)))
        elif name in _KEEP_ITEMS:
            yield call, depth + bool(argument.keyword or argument.star)
        elif name == "torch.autograd.grad" or name.startswith("torch.optim."):
            yield Fate.OWNED | Fate.TENDED
        elif name == "copy.deepcopy" or (name == "builtins.map" and self._is_deepcopy(call.args[0].value)):
            yield Fate.COPIED if depth <= (name == "builtins.map") else Fate.DROPPED
        elif name in layers.MODULE_DECORATORS:
            yield call, depth
        elif name == "builtins.next":
            yield call, depth - 1
        elif (cls := self._model.classes.named(name or None)) and cls.is_module:
            yield call, 0
        elif not name.startswith(("builtins.", "torch.")):
            yield from self._handed_over(argument, call, depth)

    def _is_deepcopy(self, function: cst.BaseExpression) -> bool:
        return self._model.names.refers_to(function, "copy.deepcopy")

    def _handed_over(self, argument: cst.Arg, call: cst.Call, depth: int) -> _Steps:
        """To a function that may set its weights, register it, or return a module that holds it."""
        yield Fate.TENDED
        if not self._model.calls.in_forward(call) and self._model.values.of(call).tensor is None:
            yield call, 0
        callee = self._model.calls.local_target(call.func)
        param = callee.parameter_for(argument, call) if callee else None
        if param and (binding := self._model.scopes.binding_at(param)):
            yield from _at(self._model.variables.uses(binding), depth)
        elif not self._model.calls.in_forward(call):
            parts = (getattr(call.func, "value", call), *(each.value for each in call.args))
            if any(isinstance(part, cst.Name) and self._model.classes.class_of_self(part) for part in parts):
                yield Fate.REGISTERED


def _at(nodes: Iterable[cst.BaseExpression], depth: int) -> Iterator[_Place]:
    return ((node, depth) for node in nodes)
