"""Running totals and histories: what a loop adds a tensor to."""

from __future__ import annotations

from dataclasses import dataclass

import libcst as cst

from torchlint.api import SemanticModel
from torchlint.knowledge.training import COLLECTORS
from torchlint.semantic.index.loops import Loop
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Training
from torchlint_rules.training._gradients import Gradients, Provenance

_EMPTIERS = ("clear", "pop", "popleft", "detach_")
_UNWRAPPERS = ("item", "detach", "data", "cpu")


@dataclass(frozen=True)
class Total:
    owner: cst.BaseExpression
    """The variable or attribute: `history` for `history["loss"].append(loss)`."""
    addend: cst.BaseExpression


class Totals:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree

    def that_takes(self, use: cst.BaseExpression) -> Total | None:
        """The total that `use` is added or appended to, graph and all."""
        addend, siblings = use, []
        while outer := self._model.analysis(Gradients).consumer(addend):
            siblings += [each for each in self._model.analysis(Gradients).operands(outer) if each is not addend]
            addend = outer
        target = self._target_of(addend, siblings)
        while isinstance(target, cst.Subscript):
            target = target.value
        is_named = target is not None and nodes.dotted(target) not in (None, nodes.dotted(use))
        return Total(target, use) if target and is_named else None

    def outlives(self, total: Total, loop: Loop) -> bool:
        """Whether it can be added to in one iteration after another, without being reset."""
        name = nodes.dotted(total.owner) or ""
        statement = self._tree.statement_of(total.addend)
        scope = self._model.scopes.around(statement)
        resets: list[cst.CSTNode] = [
            binding.node
            for bound, bindings in scope.bindings.items()
            if f"{name}.".startswith(f"{bound}.")
            for binding in bindings
            if not self._adds(binding)
        ]
        resets += (
            call
            for call in self._tree.walk(loop, cst.Call, nested=False)
            if isinstance(call.func, cst.Attribute) and call.func.attr.value in _EMPTIERS
            if nodes.dotted(call.func.value) == name
        )
        is_emptied = any(self._comes_with_update(reset, loop) for reset in resets)
        return not is_emptied and self._model.loops.repeats(statement, loop, resets)

    def is_backpropagated(self, total: Total) -> bool:
        gradients = self._model.analysis(Gradients)
        if gradients.is_backpropagated(total.addend):
            return True
        name = nodes.dotted(total.owner) or ""
        word = name.rpartition(".")[2]
        reads = self._tree.attributes_named(word) if "." in name else self._tree.named(word)
        scope = self._model.scopes.function_around(total.owner)
        return any(
            gradients.is_backpropagated(read)
            for read in reads
            if nodes.dotted(read) == name and ("." in name or self._model.scopes.function_around(read) is scope)
        )

    def is_spent_before_use(self, total: Total) -> bool:
        """Whether the addend has always been through a backward pass by the time that anything reads the total."""
        model, addend = self._model, total.addend
        origins = model.variables.bindings(addend) if isinstance(addend, cst.Name | cst.Attribute) else ()
        backwards = [
            each.call
            for each in model.analysis(Training).beside(addend, Act.BACKWARD)
            if set(origins) <= set(model.analysis(Gradients).losses(each))
        ]
        if not any(model.cfg.can_reach(each.node, addend, backwards) for each in origins):
            return True
        if not backwards or model.cfg.can_reach(addend, addend, backwards):
            return False
        between, name = model.loops.written_between, nodes.dotted(total.owner)
        exits = (between(addend, backwards[-1], kind) for kind in (cst.Break, cst.Return, cst.Yield))
        reads = between(addend, backwards[-1], type(total.owner))
        return not any(exits) and all(nodes.dotted(each) != name for each in reads)

    def is_number_there(self, use: cst.BaseExpression) -> bool:
        """Whether it is the branch for when the variable holds no tensor, as in `x.item() if warm else x`."""
        model = self._model
        bindings = model.bindings(use)
        computed = [binding for binding in bindings if not model.values.of_binding(binding).is_just(Primitive.NUMBER)]
        if len(computed) == len(bindings) and model.values.of(use).is_tensor():
            return False
        if all(model.guards.exclude_each_other(binding.node, use) for binding in computed):
            return True
        total = self.that_takes(use)
        others = (other for binding in computed for other in model.variables.uses(binding) if other is not use)
        return Primitive.NUMBER in model.values.of(use) and any(
            model.guards.exclude_each_other(other, use)
            and self._is_unwrapped(other)
            and total is not None
            and (nodes.dotted(total.owner) or "") in self._tree.text(self._tree.statement_of(other))
            for other in others
        )

    def is_torchs(self, use: cst.BaseExpression) -> bool | None:
        """Whether a value that has a `backward` is a torch tensor. None if nothing shows either way."""
        model = self._model
        if model.values.of(use).is_tensor() or model.analysis(Gradients).source(use) is Provenance.LOSS:
            return True
        methods = (model.classes.method(node) for node in self._tree.nodes(cst.FunctionDef))
        owners = [method.owner for method in methods if method and method.name == "backward"]
        if any(owner.defines("__add__", "__mul__") and "torch.Tensor" not in owner.outside_bases for owner in owners):
            return False
        is_trained = model.analysis(Gradients).source(use) > Provenance.NONE or model.analysis(Training).beside(
            use, Act.STEP
        )
        return True if is_trained and model.uses_torch else None

    def _is_unwrapped(self, use: cst.BaseExpression) -> bool:
        parent = self._tree.parent(use)
        is_converted = self._model.call_to(self._tree.call_given(use), "builtins.float") is not None
        return is_converted or (isinstance(parent, cst.Attribute) and parent.attr.value in _UNWRAPPERS)

    def _comes_with_update(self, reset: cst.CSTNode, loop: Loop) -> bool:
        """Under gradient accumulation, what is reset at each update holds only that update's few losses."""
        if not self._tree.is_inside(reset, loop.body):
            return False
        conditions = self._conditions_within(loop, reset)
        if any(text.endswith(".sync_gradients") and holds for text, holds in conditions):  # Accelerate's flag.
            return True
        updates = (
            each.call for act in (Act.STEP, Act.CLIP) for each in self._model.analysis(Training).beside(reset, act)
        )
        return bool(conditions) and any(self._conditions_within(loop, call) == conditions for call in updates)

    def _conditions_within(self, loop: Loop, node: cst.CSTNode) -> set[tuple[str, bool]]:
        conditions = self._model.guards.around(node, early_exits=False)
        return {each.key() for each in conditions if self._tree.is_inside(each.test, loop.body)}

    def _target_of(self, addend: cst.BaseExpression, siblings: list[cst.BaseExpression]) -> cst.BaseExpression | None:
        match self._tree.parent(addend):
            case cst.AugAssign(operator=cst.AddAssign() | cst.SubtractAssign(), target=target, value=value):
                return target if value is addend else None
            case cst.Assign(targets=[only]):
                terms = (term for sibling in siblings for term in self._terms(sibling))
                return only.target if any(self._is_spelled_alike(each, only.target) for each in terms) else None
        match self._tree.call_given(addend):
            case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value=method))) if method in COLLECTORS:
                return None if self._is_no_list(owner) else owner
            case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value="add_"))):
                return owner if nodes.last_name(owner) != "data" else None
        return None

    def _is_no_list(self, owner: cst.BaseExpression) -> bool:
        """A meter's `append` may detach, and a bounded `deque` forgets."""
        return any(
            isinstance(origin, cst.Call) and not self._model.call_to(origin, "builtins.list")
            for origin in self._model.origins(owner)
            if origin is not owner
        )

    def _terms(self, node: cst.BaseExpression) -> list[cst.BaseExpression]:
        return [node, *(term for each in self._model.analysis(Gradients).operands(node) for term in self._terms(each))]

    def _adds(self, binding: Binding) -> bool:
        """Whether the new value keeps the old one."""
        if binding.assigned is None:
            return isinstance(self._tree.parent(binding.node), cst.AugAssign)
        return any(nodes.dotted(term) == binding.name for term in self._terms(binding.assigned))

    def _is_spelled_alike(self, first: cst.BaseExpression, second: cst.BaseExpression) -> bool:
        if isinstance(first, cst.Subscript) and isinstance(second, cst.Subscript):
            return self._tree.text(first) == self._tree.text(second)
        return nodes.dotted(first) is not None and nodes.dotted(first) == nodes.dotted(second)
