"""Whether a module or tensor still requires grad, given what the file freezes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.infer.values import Instance, Tensor, Value
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.capture._callees import runs_of
from torchlint_rules.capture._objects import Objects

_DEEPEST = 12
_ITERATORS = names("parameters named_parameters children named_children modules named_modules values items")
_SIMPLE_LAYERS = layers.ALWAYS_WEIGHTED | names("LayerNorm GroupNorm BatchNorm#d", "torch.nn.")
# A helper that can't be read is taken at its word. That only ever buys silence.
_FREEZER = re.compile(r"(?<!un)freez|requires_grad", re.IGNORECASE)


class _Path(NamedTuple):
    """A way to name an object: the expression that made its owner, or a class for `self`, then keys and attributes."""

    root: cst.CSTNode | Class
    steps: tuple[str, ...] = ()

    def down(self, step: str) -> _Path:
        return _Path(self.root, (*self.steps, step))

    def holds(self, other: _Path) -> bool:
        return self.root is other.root and other.steps[: len(self.steps)] == self.steps


class _Switch(NamedTuple):
    node: cst.CSTNode
    paths: set[_Path]
    freezes: bool
    is_selective: bool
    """Whether it picks some of the parameters, as a loop does that tests their names."""


class Freezing:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def requires_grad(self, node: cst.BaseExpression, at: cst.CSTNode) -> bool:
        """Whether `node` is known to be, or to hold, a tensor that requires grad when the statement of `at` runs."""
        switches = [each for each in self._switches if not self._comes_after(each.node, at)]
        paths = self._paths(node, through_copies=True)
        if any(self._is_frozen_elsewhere(path.root) for path in paths if isinstance(path.root, cst.Name)):
            return False
        # What a selective loop picks can't be told, except that it is not everything.
        picked_from = (own for each in switches if each.is_selective and each.freezes for own in each.paths)
        if any(own.holds(path) and own != path for own in picked_from for path in paths):
            return False
        return any(
            self._trains(value, paths, switches) for value in self._model.analysis(Objects).values(node).flattened()
        )

    @cached_property
    def _speaks_of_freezing(self) -> bool:
        strings = (string.value for string in self._tree.nodes(cst.SimpleString))
        return any(map(_FREEZER.search, (*self._tree.identifiers, *strings)))

    def may_be_frozen_unseen(self, node: cst.BaseExpression) -> bool:
        """Whether code that wasn't followed may have frozen it: it comes from a caller or a helper, or goes to one."""
        root = nodes.root_name(node)
        bindings = self._model.variables.bindings(root) if root else ()
        if self._speaks_of_freezing or not bindings or any(b.assigned is None for b in bindings):
            return True
        makers = (call for binding in bindings if binding.value for call in self._tree.walk(binding.value, cst.Call))
        if any(self._model.calls.local_target(call.func) for call in makers):
            return True
        searches = (self._model.flow.forward(binding, wrappers=True) for binding in bindings)
        uses = (place.node for search in searches for place in search if self._tree.has(place.node))
        return any(self._tree.call_given(use) or nodes.last_name(self._tree.parent(use)) == "apply" for use in uses)

    def _trains(self, value: Value | None, paths: set[_Path], switches: list[_Switch], depth: int = 0) -> bool:
        """`value` is None for a layer's own weight."""
        covering = [index for index, each in enumerate(switches) if _covers(each, paths)]
        if covering and switches[covering[-1]].freezes:
            later = switches[covering[-1] + 1 :]
            return any(not each.freezes and any(p.holds(q) for p in paths for q in each.paths) for each in later)
        made = [self._made_with_grad(path.root) for path in paths if not path.steps]
        if isinstance(value, Tensor):
            return bool(covering) or True in made or (value.is_parameter and False not in made)
        if value is None or (False in made and not covering):
            return value is None
        if not isinstance(value, Instance) or not self._model.summaries.weights.has_weights(value) or depth > _DEEPEST:
            return False
        parts = list(self._parts(value))
        if not parts:
            return not self._freezes_itself(value.cls)
        for step, part in parts:
            below = {path.down(step) for path in paths} | (self._paths(part, through_copies=True) if part else set())
            values = self._model.analysis(Objects).values(part).flattened() if part else (None,)
            if any(self._trains(each, below, switches, depth + 1) for each in values):
                return True
        return False

    def _parts(self, module: Instance) -> Iterator[tuple[str, cst.BaseExpression | None]]:
        """What may hold its weights, by name. Nothing if that can't be told."""
        site = CallSite(module.creation) if module.creation else None
        if site and module.name in _SIMPLE_LAYERS:
            yield "weight", None
            if "Embedding" not in module.name and nodes.literal(site.value("bias")) is not False:
                yield "bias", None
        elif site and module.members and not site.has_star_args:
            yield from ((str(index), each.value) for index, each in enumerate(site.node.args))
        elif module.cls and module.cls.node and module.cls.outside_bases == {layers.MODULE}:
            initialiser = self._model.classes.function_in(module.cls, "__init__")
            if initialiser is None or any(not base.is_outside for base in module.cls.bases):
                return
            for bindings in self._model.scopes.inside(initialiser).bindings.values():
                own = self._model.classes.own_attribute(bindings[-1].node)
                if own and bindings[-1].assigned:
                    yield own[1], bindings[-1].assigned

    def _freezes_itself(self, cls: Class | None) -> bool:
        """Whether a class in another file may freeze its own weights."""
        elsewhere = (each for each in self._model.class_sources(cls) if each[0] is not self._model) if cls else ()
        for other, node in elsewhere:
            initialiser = other.classes.function_in(other.classes.of(node), "__init__")
            if initialiser and _FREEZER.search(other.tree.text(initialiser)):
                return True
        return False

    def _is_frozen_elsewhere(self, variable: cst.Name) -> bool:
        """Whether it is handed to a function in another file that deals in freezing, or has such a method called."""
        binding = self._model.scopes.binding_at(variable)
        for use in self._model.variables.uses(binding) if binding else ():
            user = self._tree.parent(use)
            call = self._tree.parent(user) if isinstance(user, cst.Arg | cst.Attribute) else None
            for run in runs_of(self._model, call.func, None) if isinstance(call, cst.Call) else ():
                if run.model is not self._model and _FREEZER.search(run.model.tree.text(run.function)):
                    return True
        return False

    def _made_with_grad(self, root: cst.CSTNode | Class) -> bool | None:
        if not isinstance(root, cst.Call):
            return None
        name, site = self._model.names.qualified(root.func) or "", CallSite(root)
        if name.startswith("torch.nn.Embedding") and name.endswith(".from_pretrained"):
            return nodes.literal(site.value("freeze", 1)) is False
        given = site.value("requires_grad", 1 if name in layers.PARAMETERS else None)
        return None if given is None else nodes.literal(given) is True

    def _comes_after(self, switch: cst.CSTNode, place: cst.CSTNode) -> bool:
        return self._model.cfg.is_written_before(place, switch) and not self._model.cfg.can_reach(switch, place)

    @cached_property
    def _switches(self) -> list[_Switch]:
        """Those of initialisers and helpers first, since scripts build a model before they adjust it."""
        found = [
            _Switch(node, self._paths(subject), freezes, self._is_selective(node, subject))
            for node, subject, freezes in self._find_switches()
        ]
        in_module = self._model.scopes.module
        return sorted(found, key=lambda it: (self._model.scopes.around(it.node) is in_module, self._tree.span(it.node)))

    def _find_switches(self) -> Iterator[tuple[cst.CSTNode, cst.BaseExpression, bool]]:
        for flag in self._tree.attributes_named("requires_grad"):
            binding = self._model.scopes.binding_at(flag)
            statement = self._tree.statement_of(flag)
            is_target = isinstance(statement, cst.Assign) and statement.targets[0].target is flag
            value = binding.value if binding else statement.value if isinstance(statement, cst.Assign) else None
            # On a module this sets an attribute that nothing reads.
            if (binding or is_target) and not self._model.analysis(Objects).values(flag.value).is_module:
                yield flag, flag.value, nodes.literal(value) is not True
        for word in (*sorted(filter(_FREEZER.search, self._tree.identifiers)), "detach_"):
            for call in self._tree.calls_named(word):
                if not self._model.calls.local_target(call.func):
                    subjects = [call.func.value] if isinstance(call.func, cst.Attribute) else []
                    thaws = word == "requires_grad_" and all(nodes.literal(each.value) is True for each in call.args)
                    yield from ((call, each, not thaws) for each in [*subjects, *(arg.value for arg in call.args)])

    def _is_selective(self, switch: cst.CSTNode, subject: cst.BaseExpression) -> bool:
        binding = self._model.variables.only_binding(subject)
        loop = (
            self._tree.enclosing(binding.node, cst.For) if binding and binding.kind is BindingKind.ITERATION else None
        )
        if loop is None:
            return False
        tests = (each.test for each in self._model.guards.around(switch) if self._tree.is_inside(each.test, loop))
        return any(nodes.last_name(test) != "requires_grad" for test in tests)

    def _paths(self, node: cst.BaseExpression, *, through_copies: bool = False) -> set[_Path]:
        """The names of the object. An item that a loop gets counts as all of what is looped over."""
        known: dict[int, set[_Path]] = {}

        def paths(node: cst.BaseExpression) -> set[_Path]:
            if id(node) in known:
                return known[id(node)]
            known[id(node)] = set()
            found = {path for each in self._aliases(node, through_copies) for path in paths(each)}
            if cls := self._model.classes.class_of_self(node):
                found.add(_Path(cls))
            elif isinstance(node, cst.Attribute):
                found |= {path.down(node.attr.value) for path in paths(node.value)}
            elif isinstance(node, cst.Subscript):
                key = nodes.literal(getattr(node.slice[0].slice, "value", None))
                is_plain = isinstance(key, str) or (isinstance(key, int) and key >= 0)
                found |= {path.down(str(key)) if is_plain else path for path in paths(node.value)}
            elif isinstance(node, cst.Name):
                found |= {_Path(each.node) for each in self._model.variables.bindings(node)}
            else:
                found.add(_Path(node))
            if through_copies:
                classes = (
                    each.cls for each in self._model.analysis(Objects).values(node).of_kind(Instance) if each.cls
                )
                found |= {_Path(ancestor) for cls in classes for ancestor in cls.mro if ancestor.node}
            known[id(node)] = found
            return found

        return paths(node)

    def _aliases(self, node: cst.BaseExpression, through_copies: bool) -> Iterator[cst.BaseExpression]:
        yield from self._model.analysis(Objects).sources(node)
        match node:
            case cst.Name():
                yield from self._applied_to(node)
                looped = (
                    each.value for each in self._model.variables.bindings(node) if each.kind is BindingKind.ITERATION
                )
                yield from filter(None, looped)
            case cst.Call(func=cst.Attribute(value=receiver, attr=name)) if name.value in _ITERATORS:
                yield receiver
            case cst.Call():
                callee = self._model.names.qualified(node.func) or ""
                is_copy = callee in layers.MODULE_DECORATORS
                if callee.startswith(("builtins.", "itertools.")) or (is_copy and through_copies):
                    yield from (each.value for each in node.args)
            case cst.List() | cst.Tuple() if not through_copies:
                yield from (each.value for each in node.elements)
            case cst.BinaryOperation(operator=cst.Add()) if not through_copies:
                yield from (node.left, node.right)

    def _applied_to(self, variable: cst.Name) -> Iterator[cst.BaseExpression]:
        """For the parameter of a function that is given to `module.apply`: that module."""
        for binding in self._model.variables.bindings(variable):
            function = binding.scope.node
            if isinstance(binding.node, cst.Param) and isinstance(function, cst.FunctionDef | cst.Lambda):
                for call in map(self._tree.call_given, self._model.calls.references(function)):
                    if call and isinstance(call.func, cst.Attribute) and call.func.attr.value == "apply":
                        yield call.func.value


def _covers(switch: _Switch, paths: set[_Path]) -> bool:
    return not switch.is_selective and any(own.holds(path) for own in switch.paths for path in paths)
