"""State dicts that are put aside as a model's best, though they still share its storage."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.tables import names
from torchlint.semantic.index.loops import start_of
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.use_def import Variable
from torchlint.semantic.infer.values import Instance
from torchlint.syntax import nodes

_SHALLOW_COPIES = names("builtins.dict collections.OrderedDict copy.copy")
_ORDERINGS = (cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)
_DEEPEST = 6


class LiveView(NamedTuple):
    expression: cst.BaseExpression
    """A part of the value in hand, with any shallow copying."""
    core: cst.BaseExpression
    """The same without the copying."""
    source: cst.BaseExpression
    """The object whose `state_dict()` it is."""

    def shares_storage(self, model: SemanticModel) -> bool:
        """A module's and an optimizer's state does. A scheduler's is numbers, and a class's own method may copy."""
        instance = model.values.of(self.source).only(Instance)
        if instance is None or instance.cls is None:
            return True
        is_optimizer = instance.name.startswith("torch.optim.") and "lr_scheduler" not in instance.name
        is_stateless = instance.name.startswith("torch.") and not (instance.is_module or is_optimizer)
        return not is_stateless and not instance.cls.defines("state_dict")


def live_views(model: SemanticModel, node: cst.BaseExpression, depth: int = 0) -> Iterator[LiveView]:
    """The state dicts in a value whose entries have not been copied."""

    def within(part: cst.BaseExpression) -> Iterator[LiveView]:
        return live_views(model, part, depth + 1) if depth < _DEEPEST else iter(())

    def copied(part: cst.BaseExpression) -> Iterator[LiveView]:
        return (view._replace(expression=node) if view.expression is part else view for view in within(part))

    match node:
        case cst.Call(func=cst.Attribute(value=source, attr=cst.Name(value="state_dict"))):
            yield LiveView(node, node, source)
        case cst.Call(func=cst.Attribute(value=inner, attr=cst.Name(value="copy" | "items")), args=[]):
            yield from copied(inner)
        case cst.Call(args=[cst.Arg(value=inner, keyword=None)]) if model.call_to(node, _SHALLOW_COPIES):
            yield from copied(inner)
        case cst.Call() if model.call_to(node, _SHALLOW_COPIES):
            yield from (view for argument in node.args for view in within(argument.value))
        case cst.Dict() | cst.Tuple() | cst.List():
            yield from (view for element in node.elements for view in within(element.value))
        case cst.DictComp() if _keeps_the_tensors(node):
            yield from (LiveView(node, node, view.source) for view in within(node.for_in.iter))
        case cst.IfExp():
            yield from (*within(node.body), *within(node.orelse))
        case cst.Name() if (binding := model.variables.only_binding(node)) and binding.assigned:
            is_local = binding.scope is model.scopes.around(node)
            if is_local and not _is_refilled(model, binding) and (view := next(within(binding.assigned), None)):
                yield LiveView(node, node, view.source)


def _keeps_the_tensors(node: cst.DictComp) -> bool:
    """`.cpu()` doesn't count: it copies when the model is on a GPU."""
    value = node.value
    if isinstance(value, cst.Call) and nodes.last_name(value.func) == "detach":
        value = value.func
    if isinstance(value, cst.Attribute) and value.attr.value in ("detach", "data"):
        value = value.value
    pair = node.for_in.target
    return (
        isinstance(pair, cst.Tuple)
        and isinstance(value, cst.Name)
        and nodes.dotted(pair.elements[-1].value) == value.value
    )


def _is_refilled(model: SemanticModel, binding: Binding) -> bool:
    """Whether a loop replaces its entries, as in `state[key] = state[key].clone()`."""
    for use in model.variables.uses(binding):
        match entry := model.tree.parent(use):
            case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=cst.Name()))]):
                if isinstance(model.tree.parent(entry), cst.AssignTarget):
                    return True
    return False


class Snapshot:
    """An assignment of a model's live state."""

    def __init__(self, model: SemanticModel, target: cst.BaseExpression, source: cst.BaseExpression) -> None:
        self._model, self._tree, self._flow = model, model.tree, model.variables
        self._target = target
        self._source = source
        self._holder = target.value if isinstance(target, cst.Subscript) else target

    @cached_property
    def comparisons(self) -> list[cst.Comparison]:
        """The ordering comparisons that decide whether it runs, other than those of a loop or its counter."""
        found: list[cst.Comparison] = []

        def collect(part: cst.BaseExpression) -> bool:
            if isinstance(part, cst.Comparison) and self._ranks(part):
                found.append(part)
            return False

        for condition in self._model.guards.around(self._target):
            if isinstance(self._tree.statement_of(condition.test), cst.If):
                self._model.flow.depends_on(condition.test, collect)
        return found

    def later_read(self) -> cst.CSTNode | None:
        """A read that can come after the model has trained on, or the target itself if it outlives the call."""
        binding = self._model.scopes.binding_at(self._target)
        if (binding and _is_refilled(self._model, binding)) or self._is_last_round():
            return None
        if (
            isinstance(self._holder, cst.Name)
            and self._holder.value not in self._model.scopes.around(self._target).declared
        ):
            bindings = [binding] if binding else self._flow.bindings(self._holder)
            reads = [use for each in bindings for use in self._flow.uses(each) if use is not self._holder]
            return next(filter(self._is_in_a_later_round, reads), None)
        return self._lasting_read()

    def _lasting_read(self) -> cst.CSTNode | None:
        """For an attribute, or a global or nonlocal variable."""
        name = nodes.last_name(self._holder) or ""
        spelled = (
            self._tree.attributes_named(name) if isinstance(self._holder, cst.Attribute) else self._tree.named(name)
        )
        reads = [each for each in spelled if each is not self._holder and self._model.scopes.is_read(each)]
        function = self._model.scopes.function_around(self._target)
        elsewhere = [each for each in reads if self._model.scopes.function_around(each) is not function]
        if later := next(filter(self._is_in_a_later_round, (each for each in reads if each not in elsewhere)), None):
            return later
        if not (self._loops or self._keeps_a_record(name)) or self._is_made_for_this_call():
            return None
        if reads and not elsewhere and all(map(self._is_in_the_same_branch, reads)):
            return None
        return next(iter(elsewhere or reads), self._target)

    @cached_property
    def _loops(self) -> list[cst.CSTNode]:
        """Where each round starts, for each loop of its function that is around it."""
        return list(map(start_of, self._model.loops.loops_around(self._target)))

    @cached_property
    def _rebuilds(self) -> list[Binding]:
        """The bindings in its function that make the source another object."""
        scope = self._model.scopes.around(self._target)
        bindings = (each for name in self._variables_in(self._source) for each in scope.bindings.get(name, ()))
        return [each for each in bindings if each.kind is not BindingKind.PARAMETER and not self._is_handed_back(each)]

    def _is_handed_back(self, binding: Binding) -> bool:
        """Whether it is `model = model.to(device)` or `model = train(model)`."""
        value = binding.value
        if value is None or self._model.call_to(value, "copy.deepcopy") or binding.kind is not BindingKind.ASSIGNMENT:
            return False
        return binding.name in self._variables_in(value)

    def _variables_in(self, node: cst.CSTNode) -> set[str]:
        parts: list[Variable] = [*self._tree.walk(node, cst.Name), *self._tree.walk(node, cst.Attribute)]
        return {name for part in parts if (name := nodes.dotted(part)) and self._model.scopes.is_read(part)}

    def _is_last_round(self) -> bool:
        """Whether its loop ends, or takes another model, before it comes round again."""
        rebuilds = [each.node for each in self._rebuilds]
        return bool(self._loops) and not self._model.cfg.can_reach(self._target, self._target, rebuilds)

    def _is_made_for_this_call(self) -> bool:
        return not self._loops and any(
            each.kind is BindingKind.ASSIGNMENT and isinstance(each.value, cst.Call) for each in self._rebuilds
        )

    def _is_in_a_later_round(self, read: cst.CSTNode) -> bool:
        scope = self._model.scopes.around(self._target)
        if self._model.cfg.locate(read)[0] is not self._model.cfg.graph(scope):
            return bool(self._loops)
        if self._is_in_the_same_branch(read):
            return False
        rebindings = [each.node for each in scope.bindings.get(nodes.dotted(self._holder) or "", ())]
        barriers = [self._target, *rebindings]
        return any(
            self._model.cfg.can_reach(self._target, start, barriers)
            and self._model.cfg.can_reach(start, read, barriers)
            for start in self._loops
        )

    def _is_in_the_same_branch(self, read: cst.CSTNode) -> bool:
        return self._tree.precedes(self._target, read) and self._model.guards.is_implied(self._target, read)

    def _keeps_a_record(self, name: str) -> bool:
        """Whether the code says that it holds the best so far: by its name, or by noting the score beside it."""
        block = self._tree.enclosing(self._target, cst.IndentedBlock)
        assignments = (each for each in nodes.statements(block) if isinstance(each, cst.Assign)) if block else ()
        noted = {nodes.dotted(each.targets[0].target) for each in assignments}
        return "best" in name.lower() or any(noted & self._variables_in(each) for each in self.comparisons)

    def _ranks(self, comparison: cst.Comparison) -> bool:
        if not any(isinstance(link.operator, _ORDERINGS) for link in comparison.comparisons):
            return False
        sides = (comparison.left, *(link.comparator for link in comparison.comparisons))
        return not any(map(self._counts_rounds, sides))

    def _counts_rounds(self, side: cst.BaseExpression) -> bool:
        while isinstance(side, cst.BinaryOperation):
            side = side.left
        binding = self._flow.only_binding(side)
        is_counter = (
            binding and binding.kind is BindingKind.ITERATION and self._model.call_to(binding.value, "builtins.range")
        )
        return bool(is_counter or self._model.call_to(side, "builtins.len"))
