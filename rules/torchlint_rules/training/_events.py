"""An *event*: a call, loop or statement, in any file, together with the calls that lead to it.

    def finish(opt, is_due):
        if is_due:
            opt.step()                      # inside the caller's loop, and under the *guard* `index % 4 == 0`
    for index, x in enumerate(data):        # each iteration is a *round*
        model(x).backward()                 # *leads to* the step, which *comes round to* this again
        finish(optimizer, index % 4 == 0)

Two events are compared in the function where their calls part. Order is a may analysis, and guards a must analysis.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.loops import Loop
from torchlint.semantic.index.scopes import Binding, BindingKind
from torchlint.semantic.infer.call_graph import Frame
from torchlint.syntax import nodes
from torchlint_rules.training._formulas import ingredients, is_remainder

_FLAG_VALUES = (cst.Comparison, cst.BooleanOperation, cst.UnaryOperation, cst.Attribute)
_STEADY_PACKAGES = ("builtins.", "math.", "os.", "torch.cuda.", "torch.distributed.")


@dataclass(frozen=True)
class Event:
    home: SemanticModel = field(compare=False, repr=False)
    """The file that has the node."""
    node: cst.CSTNode
    frame: Frame | None = None

    @staticmethod
    def at(model: SemanticModel, node: cst.CSTNode, frame: Frame | None = None) -> Event:
        return Event(model.file_of(node), node, frame)

    def beside(self, node: cst.CSTNode) -> Event:
        """Another part of the same run of its function."""
        return Event(self.home, node, self.frame)

    def place(self, node: cst.BaseExpression) -> Place:
        """An expression of its function, for `Objects` and `flow`."""
        return Place(node, frame=self.frame)

    def text(self, node: cst.CSTNode) -> str:
        """A part of its file, on one line, for a message."""
        return " ".join(self.home.tree.text(node).split())

    @cached_property
    def path(self) -> tuple[Event, ...]:
        """The calls that lead to it, the outermost first, and then itself."""
        outer = Event.at(self.home, self.frame.call, self.frame.caller).path if self.frame else ()
        return (*outer, self.beside(self.node))

    @cached_property
    def position(self) -> tuple[tuple[int, int], ...]:
        """It sorts the events of one timeline as they are written out, with a call after its arguments."""
        return tuple((site.home.tree.span(site.node).end, -site.home.tree.number(site.node)) for site in self.path)

    @cached_property
    def loops(self) -> tuple[Event, ...]:
        """Those that repeat it, its callers' too, from the innermost outwards."""
        return tuple(site.beside(loop) for site in self.path[::-1] for loop in site.home.loops.loops_around(site.node))

    @cached_property
    def guards(self) -> tuple[Guard, ...]:
        """The conditions under which it runs, its callers' too, from the innermost outwards."""
        return tuple(guard for site in self.path[::-1] for guard in _guards_around(site))

    @property
    def is_dead(self) -> bool:
        """Whether no path leads to it, or a literal argument rules it out, as `train=False` does."""
        if not self.home.cfg.can_run(self.node):
            return True
        return self.frame is not None and any(guard.is_ruled_out for guard in self.guards)

    @property
    def is_exceptional(self) -> bool:
        """Whether it runs only after an exception or in one `case`, which no guard shows."""
        outers = (outer for site in self.path for outer in site.home.tree.ancestors(site.node))
        return any(isinstance(outer, cst.ExceptHandler | cst.MatchCase) for outer in outers)

    def argument(self) -> Event | None:
        """What the call passes, if it is the read of a parameter."""
        frame = self.frame
        binding = self.home.variables.only_binding(self.node) if frame and isinstance(self.node, cst.Name) else None
        if frame is None or binding is None or binding.scope.node is not frame.callee.function:
            return None
        given = frame.callee.argument_for(binding.node, frame.call) if isinstance(binding.node, cst.Param) else None
        return Event.at(self.home, given, frame.caller) if given else None

    def passes_through(self, model: SemanticModel) -> bool:
        """Whether it, or a call on the way to it, is in that file. What an attribute holds may have come by no call."""
        return any(site.home is model for site in self.path)

    def node_in(self, model: SemanticModel) -> cst.CSTNode:
        """Where to report it: itself, or else the last call of that file on the way to it."""
        return next(site.node for site in self.path[::-1] if site.home is model)

    def seen_from(self, other: Event) -> Event | None:
        """Itself or the call that leads to it, in the function of `other`. None if that run doesn't hold it."""
        return next((site for site in self.path if site.frame is other.frame and site.home is other.home), None)

    def is_inside(self, outer: Event) -> bool:
        site = self.seen_from(outer)
        return site is not None and site.home.tree.is_inside(site.node, outer.node)

    def common_loop(self, other: Event) -> Event | None:
        """The innermost loop that repeats both."""
        return next((loop for loop in self.loops if loop in other.loops), None)

    def leads_to(self, other: Event) -> bool:
        """Whether `other` can run after it, in the same round of every loop around both."""
        if self.position >= other.position:
            return False
        ours, theirs = self.parting(other)
        home = ours.home
        if ours.frame is not theirs.frame:
            return False
        if home.cfg.locate(ours.node)[1] is home.cfg.locate(theirs.node)[1]:
            return not home.guards.exclude_each_other(ours.node, theirs.node)
        return home.loops.follows(ours.node, theirs.node) and not self.excludes(other)

    def comes_round_to(self, other: Event, loop: Event) -> bool:
        """Whether `other` can run in a later round of a loop around both."""
        site = self.seen_from(loop)
        assert site is not None and isinstance(loop.node, Loop)
        return loop.home.loops.can_go_on(site.node, loop.node) and not self.excludes(other, loop)

    def excludes(self, other: Event, loop: Event | None = None) -> bool:
        """Whether they stand under opposite conditions, which stay as they are: in all of `loop`, if that is given."""
        pairs = ((ours, theirs) for ours in self.guards for theirs in other.guards if ours.contradicts(theirs))
        return any(
            (loop is None and ours.test == theirs.test) or not (ours.varies_in(loop) or theirs.varies_in(loop))
            for ours, theirs in pairs
        )

    def guards_beyond(self, *others: Event) -> list[Guard]:
        """Its conditions that don't hold at any of the others. With none, it runs whenever they all do."""
        given = {guard.key for other in others for guard in other.guards}
        return [guard for guard in self.guards if guard.key not in given]

    def parting(self, other: Event) -> tuple[Event, Event]:
        """The two, or the calls that lead to them, in the last function that both go through."""
        pairs = list(zip(self.path, other.path, strict=False))
        return next((pair for pair in pairs if pair[0] != pair[1]), pairs[-1])


@dataclass(frozen=True, eq=False)
class Guard:
    """A condition, with a flag or parameter replaced by what it was given."""

    test: Event
    condition: Condition
    branch: Event
    """The test that is written around the event."""
    is_early_exit: bool
    """Whether it comes from a `continue`, `return` or `assert` before the event, and not from a branch around it."""

    @cached_property
    def key(self) -> tuple[str, bool]:
        return self.condition.key()

    def contradicts(self, other: Guard) -> bool:
        if self.key[0] == other.key[0]:
            return self.key[1] != other.key[1]
        ours, theirs = self.condition.equality(), other.condition.equality()
        if ours is None or theirs is None or ours[1] == theirs[1]:
            return False
        return nodes.dotted(ours[0]) is not None and nodes.dotted(ours[0]) == nodes.dotted(theirs[0])

    @property
    def is_ruled_out(self) -> bool:
        if none_test := self.condition.none_test():
            given = self._literal(none_test[0])
            return given is not ... and (given is None) != none_test[1]
        if equality := self.condition.equality():
            return self._literal(equality[0]) not in (..., equality[1])
        given = nodes.literal(self.condition.test)
        return given is not ... and bool(given) != self.condition.holds

    def period_in(self, loop: Event | None) -> Place | None:
        """`n`, if it tests `count % n` of a count that the loop advances. Without a loop, each call is a round."""
        for place in self._ingredients:
            if is_remainder(place.node):
                assert isinstance(place.node, cst.BinaryOperation)
                counts = ingredients(self.test.home, place.then(place.node.left))
                if loop is None or any(_varies(Event.at(loop.home, at.node, at.frame), loop) for at in counts):
                    return Place(place.node.right, frame=place.frame)
        return None

    def varies_in(self, loop: Event | None) -> bool:
        """Whether it may come out differently from round to round. Without a loop, at any time."""
        if loop and not self.branch.is_inside(loop):
            return False
        return any(_varies(Event.at(self.test.home, place.node, place.frame), loop) for place in self._ingredients)

    @cached_property
    def _ingredients(self) -> list[Place]:
        return ingredients(self.test.home, self.test.place(self.condition.test))

    def _literal(self, node: cst.BaseExpression) -> object:
        value = self.test.beside(node)
        while passed := value.argument():
            value = passed
        return nodes.literal(value.node)


def _guards_around(site: Event) -> Iterator[Guard]:
    guards, function = site.home.guards, site.home.scopes.function_around(site.node)
    branches = guards.around(site.node, early_exits=False)
    for condition in guards.around(site.node):
        if function is None or site.home.tree.is_inside(condition.test, function):
            branch = site.beside(condition.test)
            for test, part in _spelled_out(branch, condition):
                yield Guard(test, part, branch, condition not in branches)


def _spelled_out(test: Event, condition: Condition) -> Iterator[tuple[Event, Condition]]:
    binding = test.home.variables.only_binding(test.node) if isinstance(test.node, cst.Name) else None
    flag = binding.assigned if binding and binding.scope is test.home.scopes.around(test.node) else None
    value = test.beside(flag) if isinstance(flag, _FLAG_VALUES) else test.argument()
    if value is None or not isinstance(value.node, cst.BaseExpression):
        yield test, condition
        return
    for part in Condition(value.node, condition.holds).parts():
        yield from _spelled_out(value.beside(part.test), part)


def _varies(part: Event, loop: Event | None) -> bool:
    home, node = part.home, part.node
    if isinstance(node, cst.Call):
        is_steady = (home.names.qualified(node.func) or "").startswith(_STEADY_PACKAGES)
        return not is_steady and (loop is None or part.is_inside(loop)) and not home.calls.callees(node).is_complete
    if isinstance(node, cst.Subscript | cst.Attribute):
        counters = (update.target for update in home.tree.nodes(cst.AugAssign) if type(update.target) is type(node))
        if part.text(node) in map(part.text, counters) or _varies(part.beside(node.value), loop):
            return True
    bindings = home.bindings(node)
    return any(_is_renewed(part, binding, loop, is_only=len(bindings) == 1) for binding in bindings)


def _is_renewed(read: Event, binding: Binding, loop: Event | None, *, is_only: bool) -> bool:
    if binding.kind in (BindingKind.PARAMETER, BindingKind.IMPORT) or (binding.assigned and is_only):
        return False
    if binding.scope is not read.home.scopes.around(read.node):
        return binding.kind is BindingKind.AUGMENTED or read.home.loops.loops_around(binding.node) != []
    return loop is None or read.beside(binding.node).is_inside(loop)
