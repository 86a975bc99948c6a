"""*Accumulators*: the running totals and histories that a loop adds a loss to.

    loss.backward()
    total += loss * len(batch)    # `total` is an accumulator, and this `loss` is its *addend*
    history.append(loss)

The search goes forwards from the variables that hold a loss, for as long as the graph is kept.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import flows
from torchlint.semantic.dataflow.search import BUDGET, Place
from torchlint.semantic.index.loops import Loop
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.values import Primitive
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Act, Action, Actions
from torchlint_rules.training._autograd import Autograd, Provenance
from torchlint_rules.training._loss_variables import LossVariables
from torchlint_rules.training._objects import beside

_SHORT_LOOK = 100
_EMPTIERS = ("clear", "pop", "popleft", "detach_")
_UNWRAPPERS = ("item", "detach", "data", "cpu")
_DETACHERS = ("item", "detach", "data", "tolist", "numpy", "float", "int")
_COLLECTORS = (flows.ADD_ITEM | flows.ADD_ITEMS) - {"add"}


@dataclass(frozen=True)
class Accumulator:
    owner: cst.BaseExpression
    """The variable or attribute: `history` for `history["loss"].append(loss)`."""
    addend: Place
    """The first expression in the statement that has the graph."""


class Accumulators:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._tree = model.tree
        self._autograd = model.analysis(Autograd)
        self._actions = model.analysis(Actions)
        self._keeps_old_value: dict[Binding, bool] = {}

    def of(self, loss: Binding | Place, losses: list[Binding], backward: Action) -> Iterator[Accumulator]:
        """Those that keep the graph of one of a backward pass's `losses` from one iteration to the next."""
        loops = self._model.loops

        def outlives(accumulator: Accumulator) -> bool:
            loop = loops.common_loop(accumulator.addend.node, backward.node)
            return loop is not None and self._tree.is_inside(loss.node, loop) and self._outlives(accumulator, loop)

        return self._reached_from(loss, losses, loops.loops_around(backward.node)[-1], outlives)

    def of_step(self, loss: Binding, losses: list[Binding], step: cst.FunctionDef) -> Iterator[Accumulator]:
        """For a hook that a framework calls for each batch: the attributes that it adds to, and never resets."""

        def outlives(accumulator: Accumulator) -> bool:
            is_own = self._model.classes.own_attribute(accumulator.owner) is not None
            return is_own and not self._resets(accumulator, step.body)

        return self._reached_from(loss, losses, step, outlives)

    def _reached_from(
        self, loss: Binding | Place, losses: list[Binding], code: cst.CSTNode, outlives: Callable[[Accumulator], bool]
    ) -> Iterator[Accumulator]:
        for place in (search := self._autograd.onward(loss)):
            is_here = place.frame is None and self._tree.is_inside(place.node, code)
            has_own_search = place.previous and is_here and not set(self._model.bindings(place.node)).isdisjoint(losses)
            if has_own_search or not (is_here or place.frame) or self._loses_graph(place):
                search.prune()
            elif is_here and (accumulator := self._accumulator_given(place)) and outlives(accumulator):
                search.prune()
                yield accumulator

    def is_backpropagated(self, accumulator: Accumulator, *, is_retained: bool) -> bool:
        """Only a graph that is retained can be backpropagated again, so any other gets just a short look."""
        start = Place(accumulator.addend.node, accumulator.addend.path)
        search = self._autograd.onward(start, BUDGET if is_retained else _SHORT_LOOK)
        is_found = any(self._actions.is_differentiated(place.node) for place in search)
        return is_found or (is_retained and not search.is_complete)

    def is_spent_before_use(self, accumulator: Accumulator) -> bool:
        """Whether the addend has always been through a backward pass by the time that anything reads the total."""
        model, addend = self._model, accumulator.addend.node
        bindings = model.variables.bindings(addend) if isinstance(addend, cst.Name | cst.Attribute) else ()
        backwards = [
            backward.node
            for backward in self._actions.near(addend, Act.BACKWARD)
            if set(bindings) <= set(model.analysis(LossVariables).named_by(backward))
        ]
        if not any(model.cfg.can_reach(binding.node, addend, backwards) for binding in bindings):
            return True
        if not backwards or model.cfg.can_reach(addend, addend, backwards):
            return False
        between, name = model.loops.written_between, nodes.dotted(accumulator.owner)
        exits = (between(addend, backwards[-1], kind) for kind in (cst.Break, cst.Return, cst.Yield))
        reads = between(addend, backwards[-1], type(accumulator.owner))
        return not any(exits) and all(nodes.dotted(read) != name for read in reads)

    def is_number_there(self, accumulator: Accumulator) -> bool:
        """Whether the graph comes by the branch for when there is none, as in `x.item() if warm else x`."""
        trail = [place for place in accumulator.addend.trail() if not place.path]
        reads = (place.node for place in trail if self._tree.has(place.node) and self._model.bindings(place.node))
        return any(self._is_branch_for_numbers(read, accumulator) for read in reads) or any(
            self._may_be_detached(place) for place in trail[:-1]
        )

    def is_torchs(self, use: cst.BaseExpression) -> bool | None:
        """Whether a value that has a `backward` is a torch tensor. None if nothing shows either way."""
        model, provenance = self._model, self._autograd.provenance(Place(use))
        if model.values.of(use).is_tensor() or provenance is Provenance.LOSS:
            return True
        definitions = (self._tree.parent(name) for name in self._tree.named("backward"))
        methods = (model.classes.method(node) for node in definitions if isinstance(node, cst.FunctionDef))
        owners = [method.owner for method in methods if method]
        if any(owner.defines("__add__", "__mul__") and "torch.Tensor" not in owner.outside_bases for owner in owners):
            return False
        is_trained = provenance > Provenance.NONE or self._actions.beside(use, Act.STEP)
        return True if is_trained and model.uses_torch else None

    def _loses_graph(self, place: Place) -> bool:
        return self._autograd.is_off_at(place.node) or (
            not place.path and False in self._autograd.type_tests_around(place)
        )

    def _may_be_detached(self, place: Place) -> bool:
        """Whether a variable or a helper on the way has a branch that takes the graph off."""
        for source in self._model.flow.sources(beside(place, place.node), fields=False):
            node = source.node
            if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and node.func.attr.value == "float":
                continue
            if nodes.last_name(node.func if isinstance(node, cst.Call) else node) in _DETACHERS:
                return True
        return False

    def _is_branch_for_numbers(self, read: cst.BaseExpression, accumulator: Accumulator) -> bool:
        model = self._model
        bindings, value = model.bindings(read), model.values.of(read)
        computed = [binding for binding in bindings if not model.values.of_binding(binding).is_just(Primitive.NUMBER)]
        if len(computed) == len(bindings) and value.is_tensor():
            return False
        if all(model.guards.exclude_each_other(binding.node, read) for binding in computed):
            return True
        others = (other for binding in computed for other in model.variables.uses(binding) if other is not read)
        return Primitive.NUMBER in value and any(
            model.guards.exclude_each_other(other, read)
            and self._is_unwrapped(other)
            and self._is_for(accumulator, self._tree.statement_of(other), read)
            for other in others
        )

    def _is_for(self, accumulator: Accumulator, statement: cst.CSTNode, read: cst.BaseExpression) -> bool:
        """Whether a statement is the one with `read`, or names the accumulator too."""
        names = map(nodes.dotted, self._tree.walk(statement, type(accumulator.owner)))
        return self._tree.is_inside(read, statement) or nodes.dotted(accumulator.owner) in names

    def _is_unwrapped(self, use: cst.BaseExpression) -> bool:
        parent = self._tree.parent(use)
        is_converted = self._model.call_to(self._tree.call_given(use), "builtins.float") is not None
        return is_converted or (isinstance(parent, cst.Attribute) and parent.attr.value in _UNWRAPPERS)

    def _accumulator_given(self, place: Place) -> Accumulator | None:
        """The accumulator that the code around an expression adds it to."""
        owner = self._target_of(place)
        while isinstance(owner, cst.Subscript):
            owner = owner.value
        if owner is None or nodes.dotted(owner) is None:
            return None
        addend = inner = place
        while inner.previous and self._is_written_in(inner.previous, inner):
            inner = inner.previous
            addend = addend if inner.path else inner
        return Accumulator(owner, addend) if nodes.dotted(owner) != nodes.dotted(addend.node) else None

    def _is_written_in(self, part: Place, whole: Place) -> bool:
        return part.frame is None and part.node is not whole.node and self._tree.is_inside(part.node, whole.node)

    def _target_of(self, place: Place) -> cst.BaseExpression | None:
        node = place.node
        match self._tree.parent(node):
            case cst.AugAssign(operator=cst.AddAssign() | cst.SubtractAssign(), target=target, value=value):
                return target if value is node else None
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Subscript() as item)]) if not place.path:
                return item if any(self._reads_item(part, item) for part in self._inputs_here(node)) else None
        match self._tree.call_given(node):
            case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value=method))) if method in _COLLECTORS:
                return None if self._is_no_list(owner) else owner
            case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value="add_"))):
                return owner if nodes.last_name(owner) != "data" else None
        for binding in self._model.scopes.bound_from(node):
            if binding.assigned and isinstance(binding.node, cst.BaseExpression) and self._adds(binding):
                return binding.node
        return None

    def _is_no_list(self, owner: cst.BaseExpression) -> bool:
        """A meter's `append` may detach, and a bounded `deque` forgets."""
        return any(
            isinstance(source.node, cst.Call)
            and source.node is not owner
            and not self._model.file_of(source.node).call_to(source.node, "builtins.list")
            for source in self._model.flow.sources(owner)
        )

    def _inputs_here(self, node: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
        """The expressions of this file that it is computed from, short of any layer or loss."""
        for place in (search := self._autograd.inputs(Place(node))):
            if self._autograd.makes_graph(place):
                search.prune()
            elif not place.path and place.frame is None and self._tree.has(place.node):
                yield place.node

    def _reads_item(self, node: cst.BaseExpression, item: cst.Subscript) -> bool:
        """Whether it is `totals[key]` or `totals.get(key, 0)`."""
        match node:
            case cst.Call(func=cst.Attribute(value=owner, attr=cst.Name(value="get")), args=[key, *_]):
                return f"{self._tree.text(owner)}[{self._tree.text(key.value)}]" == self._tree.text(item)
        return isinstance(node, cst.Subscript) and self._tree.text(node) == self._tree.text(item)

    def _adds(self, binding: Binding) -> bool:
        """Whether the new value keeps the old one."""
        if binding not in self._keeps_old_value:
            inputs = self._inputs_here(binding.assigned) if binding.assigned else ()
            self._keeps_old_value[binding] = binding.kind is BindingKind.AUGMENTED or any(
                nodes.dotted(part) == binding.name for part in inputs
            )
        return self._keeps_old_value[binding]

    def _outlives(self, accumulator: Accumulator, loop: Loop) -> bool:
        """Whether it can be added to in one iteration after another, without being reset."""
        resets = self._resets(accumulator, loop)
        is_emptied = any(self._comes_with_update(reset, loop) for reset in resets)
        return not is_emptied and self._model.loops.repeats(
            self._tree.statement_of(accumulator.addend.node), loop, resets
        )

    def _resets(self, accumulator: Accumulator, code: cst.CSTNode) -> list[cst.CSTNode]:
        model, name = self._model, nodes.dotted(accumulator.owner) or ""
        statement = self._tree.statement_of(accumulator.addend.node)
        parts, scope = name.split("."), model.scopes.around(statement)
        holders = (".".join(parts[: length + 1]) for length in range(len(parts)))
        bindings = (binding for holder in holders for binding in scope.bindings.get(holder, ()))
        inside = (binding for binding in bindings if self._tree.is_inside(binding.node, code))
        resets: list[cst.CSTNode] = [binding.node for binding in inside if not self._adds(binding)]
        resets += (
            method
            for emptier in _EMPTIERS
            for method in self._tree.attributes_named(emptier, code)
            if nodes.dotted(method.value) == name
        )
        return resets

    def _comes_with_update(self, reset: cst.CSTNode, loop: Loop) -> bool:
        """Under gradient accumulation, what is reset at each update holds only that update's few losses."""
        conditions = self._conditions_within(loop, reset)
        if any(text.endswith(".sync_gradients") and holds for text, holds in conditions):  # Accelerate's flag.
            return True
        updates = (action.node for act in (Act.STEP, Act.CLIP) for action in self._actions.inside(loop, act))
        return bool(conditions) and any(self._conditions_within(loop, call) == conditions for call in updates)

    def _conditions_within(self, loop: Loop, node: cst.CSTNode) -> set[tuple[str, bool]]:
        conditions = self._model.guards.around(node, early_exits=False)
        return {condition.key() for condition in conditions if self._tree.is_inside(condition.test, loop.body)}
