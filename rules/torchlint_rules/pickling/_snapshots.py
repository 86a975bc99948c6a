"""Whether live state is put aside as the best so far, and read after the model has trained on.

    for epoch in range(epochs):          # each iteration is a *round*
        if score > best_score:           # a test that *ranks* the rounds
            best = model.state_dict()    # the *snapshot*
    model.load_state_dict(best)          # a *later read*

A store into an attribute or a global variable outlives its call, so there each call may be a round.
"""

from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.loops import start_of
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.index.writes import key_read_by
from torchlint.syntax import nodes
from torchlint_rules.pickling._live_state import StateStore
from torchlint_rules.pickling._rankings import notes_its_score, rankings_around, variables_in


class Rounds:
    """How one piece of code is repeated. `state` is the expression there whose variables say which model it is."""

    def __init__(self, home: SemanticModel, code: cst.CSTNode, state: cst.CSTNode) -> None:
        self._home = home
        self._code = code
        self._state = state
        self.loops = home.loops.loops_around(code)

    @cached_property
    def rankings(self) -> list[cst.If]:
        return rankings_around(self._home, self._code)

    @property
    def is_last_for_its_model(self) -> bool:
        """Whether its loop ends, or takes another model, before it comes round again."""
        rebuilds = [binding.node for binding in self._rebuilds]
        return bool(self.loops) and not self._home.cfg.can_reach(self._code, self._code, rebuilds)

    @property
    def makes_its_model(self) -> bool:
        """Whether its function, which has no loop for it, builds the model anew at each call."""
        assigned = (binding.value for binding in self._rebuilds if binding.kind is BindingKind.ASSIGNMENT)
        return not self.loops and any(
            isinstance(origin, cst.Call)
            for value in filter(None, assigned)
            for origin in self._home.origins(value, through_attributes=False)
        )

    @cached_property
    def _rebuilds(self) -> list[Binding]:
        """The bindings in its function that make the model another object."""
        scope = self._home.scopes.around(self._code)
        bindings = (
            binding for name in variables_in(self._home, self._state) for binding in scope.bindings.get(name, ())
        )
        return [
            binding
            for binding in bindings
            if binding.kind is not BindingKind.PARAMETER and not self._is_same_model(binding)
        ]

    def _is_same_model(self, binding: Binding) -> bool:
        """Whether it is `model = train(model)`, or an alias of an object from before the loop."""
        home, value = self._home, binding.value
        if value is None or binding.kind is not BindingKind.ASSIGNMENT:
            return False
        if any(home.call_to(origin, "copy.deepcopy") for origin in home.origins(value)):
            return False
        if binding.name in variables_in(home, value):
            return True
        loop = home.loops.common_loop(binding.node, self._code)
        search = home.flow.backward(value, wrappers=True, into_containers=bool(binding.path))
        is_picked = any(self._is_picked_by_a_loop(place.node, place.binding) for place in search)
        return bool(loop and not is_picked and all(self._is_older(source.place, loop) for source in search.sources))

    def _is_older(self, source: Place, loop: cst.CSTNode) -> bool:
        tree = self._home.tree
        if source.frame or not tree.is_inside(source.node, loop):
            return source.frame is None
        bindings = self._home.bindings(nodes.root_name(source.node) or loop) if nodes.dotted(source.node) else []
        return bool(bindings) and not any(tree.is_inside(binding.node, loop) for binding in bindings)

    def _is_picked_by_a_loop(self, node: cst.BaseExpression, binding: Binding | None) -> bool:
        is_looked_up = isinstance(node, cst.Subscript) and (key := key_read_by(node)) is not None and key.name is None
        if is_looked_up or binding is None:
            return is_looked_up
        return self._home.file_of(binding.node).tree.statement_of(binding.node) in self.loops


class Snapshot:
    def __init__(self, model: SemanticModel, store: StateStore) -> None:
        self._home = home = model.file_of(store.target)
        self._model = model
        self._store = store
        self._target = self._holder = store.target
        while isinstance(self._holder, cst.Subscript):
            self._holder = self._holder.value
        self._rounds = Rounds(home, store.target, self._state_beside(store.target))

    @property
    def is_ranked_where_it_stands(self) -> bool:
        return bool(self._rounds.rankings)

    def later_read(self) -> cst.CSTNode | None:
        """A read that can come after more training, or the target itself if it outlives the call."""
        if not self.is_ranked_where_it_stands and (self._is_local or not self._ranked_calls):
            return None
        if self._rounds.is_last_for_its_model or (self._store.value.frame and not self._calls):
            return None
        return self._local_read() if self._is_local else self._lasting_read()

    @property
    def _is_local(self) -> bool:
        is_variable = isinstance(self._holder, cst.Name) and self._store.attribute is None
        return is_variable and nodes.dotted(self._holder) not in self._home.scopes.around(self._target).declared

    @cached_property
    def _calls(self) -> list[Rounds]:
        """The calls of its function after which the model may train on."""
        function, frame = self._home.scopes.function_around(self._target), self._store.value.frame
        if function is None or (isinstance(function, cst.FunctionDef) and function.name.value == "__init__"):
            return []
        calls = [frame.call] if frame else [call for call, _ in self._home.calls.callers(function)]
        rounds = (Rounds(self._model.file_of(call), call, self._state_beside(call)) for call in calls)
        return [call for call in rounds if not call.is_last_for_its_model and not call.makes_its_model]

    @property
    def _ranked_calls(self) -> list[Rounds]:
        return [call for call in self._calls if call.rankings]

    def _state_beside(self, code: cst.CSTNode) -> cst.CSTNode:
        """The expression by which the model or its state first enters the function around `code`."""
        home = self._model.file_of(code)
        function = home.scopes.function_around(code)
        way = (self._store.owner, *(place.node for place in list(self._store.value.trail())[::-1]))
        return next(
            (node for node in way if home.tree.has(node) and home.scopes.function_around(node) is function), code
        )

    def _local_read(self) -> cst.CSTNode | None:
        variables = self._home.variables
        binding = self._home.scopes.binding_at(self._target)
        bindings = [binding] if binding else self._home.bindings(self._holder)
        reads = (use for binding in bindings for use in variables.uses(binding) if use is not self._holder)
        return next(filter(self._is_in_a_later_round, reads), None)

    def _lasting_read(self) -> cst.CSTNode | None:
        """For an attribute, or a global or nonlocal variable."""
        tree, scopes = self._home.tree, self._home.scopes
        name = self._store.attribute or nodes.last_name(self._holder) or ""
        is_variable = isinstance(self._holder, cst.Name) and not self._store.attribute
        spelled = tree.named(name) if is_variable else tree.attributes_named(name)
        reads = [node for node in spelled if node is not self._holder and scopes.is_read(node)]
        function = scopes.function_around(self._target)
        nearby = [read for read in reads if scopes.function_around(read) is function]
        elsewhere = [read for read in reads if scopes.function_around(read) is not function]
        if later := next(filter(self._is_in_a_later_round, nearby), None):
            return later
        if not (self._rounds.loops or self._keeps_a_record(name)) or self._rounds.makes_its_model:
            return None
        if not self.is_ranked_where_it_stands:
            return next(iter(elsewhere), None if reads else self._target)
        if reads and not elsewhere and all(map(self._is_in_the_same_branch, reads)):
            return None
        return next(iter(elsewhere or reads), self._target)

    def _is_in_a_later_round(self, read: cst.CSTNode) -> bool:
        cfg, scope = self._home.cfg, self._home.scopes.around(self._target)
        if self._is_in_the_same_branch(read):
            return False
        if cfg.locate(read)[0] is not cfg.graph(scope):
            return bool(self._rounds.loops)
        rebindings = [binding.node for binding in scope.bindings.get(nodes.dotted(self._holder) or "", ())]
        barriers = [self._target, *rebindings]
        return any(
            cfg.can_reach(self._target, start, barriers) and cfg.can_reach(start, read, barriers)
            for start in map(start_of, self._rounds.loops)
        )

    def _is_in_the_same_branch(self, read: cst.CSTNode) -> bool:
        return self._home.tree.precedes(self._target, read) and self._home.guards.is_implied(self._target, read)

    def _keeps_a_record(self, name: str) -> bool:
        """Whether the code says that it holds the best so far: by its name, or by noting the score beside it."""
        rankings = self._rounds.rankings
        return "best" in name.lower() or any(notes_its_score(self._home, test, self._target) for test in rankings)
