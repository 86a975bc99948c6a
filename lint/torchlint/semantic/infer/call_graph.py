"""The call graph: which of the project's functions a call may run, and which calls in a file run a function.

    self.block(x)                 # runs `Block.forward`, in whichever file defines it
    checkpoint(self.block, x)     # so does this, and `partial(self.block, x)()`
    Block(width)                  # runs `Block.__init__`
    self.apply(reset)             # runs `reset`

Callees are found across files. Callers are looked for in the function's own file only, so that what is known about a
file doesn't depend on who imports it. This is a may analysis: `Callees.is_complete` says whether a call can run
nothing else, such as a function of an installed library, or one that was passed in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import libcst as cst

from torchlint.knowledge import flows, layers
from torchlint.knowledge.tensors import ARRAY_ATTRIBUTES, CASTS, TENSOR_ONLY_ATTRIBUTES
from torchlint.semantic.index.guards import Condition
from torchlint.semantic.index.scopes import Function
from torchlint.semantic.infer.fixpoint import Fixpoint, Lattice
from torchlint.semantic.infer.values import Instance, Operand, Primitive, Value
from torchlint.semantic.resolve.classes import Class, Method
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import Callee, call_method, method_of, named_class, named_function, overrides
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite

_BUILT_IN_METHODS = (
    TENSOR_ONLY_ATTRIBUTES - {"sigmoid", "softmax", "log_softmax"} | ARRAY_ATTRIBUTES | CASTS | flows.COMMON_METHODS
)
_DEEPEST_CALL = 12
_LISTS = Lattice([], [])
_FLAGS = Lattice(False, False)
_CLAIMS = Lattice(True, False)


class Callees(NamedTuple):
    all: tuple[Callee, ...] = ()
    is_complete: bool = False

    @property
    def only(self) -> Callee | None:
        return self.all[0] if self.is_complete and len(self.all) == 1 else None


@dataclass(frozen=True, eq=False)
class Frame:
    """One call on the way to a piece of code. A chain of them is a *call string*, which keeps callers apart."""

    call: cst.Call
    callee: Callee
    caller: Frame | None

    def chain(self) -> Iterator[Frame]:
        """From this call outwards."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller


class _Frames(dict[tuple[int, Callee, Frame | None], Frame | None]):
    """One object for each call string."""


class CallGraph:
    def __init__(self, file: ResolvedFile, value_of: Operand, graph_of: Callable[[ResolvedFile], CallGraph]) -> None:
        self._file = file
        self._tree = file.tree
        self._classes = file.classes
        self._value_of = value_of
        self._graph_of = graph_of
        self._fixpoint = file.shared(Fixpoint)
        self._guarded_by = cache(self._make_guard_test)
        self._not_of_self = cache(self._find_not_of_self)
        self._returns: dict[int, list[cst.BaseExpression | None]] = {}

    def callees(self, call: cst.Call, operand: Operand | None = None) -> Callees:
        """What a call may run. `operand` gives the values in one calling context, which may narrow that."""
        if call.args and self._file.call_to(call, flows.CHECKPOINTS):
            inner = self.targets(call.args[0].value, operand)
            return inner._replace(all=tuple(replace(callee, skipped=1) for callee in inner.all))
        found = self.targets(call.func, operand)
        if not found.all and self._applies_to_modules(call):
            applied = self.targets(call.args[0].value, operand).all
            return Callees(tuple(replace(callee, gives_result=False, gets_arguments=False) for callee in applied))
        return found

    def callees_with_overrides(self, call: cst.Call) -> Callees:
        """Like `callees`. A method of `self` may also be that of a subclass in this file."""
        found, own = self.callees(call), self._classes.own_attribute(call.func)
        return found._replace(all=(*found.all, *overrides(self._file, *own))) if own else found

    def targets(self, expression: cst.BaseExpression, operand: Operand | None = None) -> Callees:
        """What calling the value of an expression may run."""
        operand = operand or self._value_of
        if self.is_built_in_method(expression):
            callee = named_function(self._file, expression)
            return Callees((callee,), True) if callee else Callees()
        if (name := self._file.names.qualified(expression)) and IN_FILE not in name:
            return Callees()
        if cls := named_class(self._file, expression):
            initialiser = method_of(self._file, cls, "__init__")
            return Callees((replace(initialiser, gives_result=False),), True) if initialiser else Callees()
        alternatives = [self._run_by(value) for value in operand(expression) if value is not Primitive.NONE]
        found = tuple(dict.fromkeys(filter(None, alternatives)))
        return Callees(found, bool(found) and None not in alternatives)

    def local_target(self, expression: cst.CSTNode) -> Callee | None:
        """The one function that calling `expression` runs and returns the result of, if it is in this file."""
        callee = self.targets(expression).only if isinstance(expression, cst.BaseExpression) else None
        return callee if callee and callee.gives_result and self._tree.has(callee.function) else None

    def enter(self, call: cst.Call, callee: Callee, caller: Frame | None) -> Frame | None:
        """The frame for a call, or None where calls recur or nest more than twelve deep."""
        frames, key = self._file.shared(_Frames), (id(call), callee, caller)
        if key not in frames:
            running = [frame.callee.function for frame in caller.chain()] if caller else []
            is_endless = len(running) >= _DEEPEST_CALL or callee.function in running
            frames[key] = None if is_endless else Frame(call, callee, caller)
        return frames[key]

    def callers(self, function: Function) -> list[tuple[cst.Call, Callee]]:
        """The calls in this file that may run one of its functions."""
        return self._fixpoint.solve(("callers", id(function)), lambda: self._find_callers(function), _LISTS)

    def references(self, function: Function) -> list[cst.BaseExpression]:
        """The expressions in this file that may name one of its functions, whether they call it or not."""
        return self._fixpoint.solve(("references", id(function)), lambda: [*self._find_references(function)], _LISTS)

    def returns(self, function: Function) -> list[cst.BaseExpression | None]:
        """What a function of this file returns. None is a bare `return`, or the end of its body."""
        if isinstance(function, cst.Lambda):
            return [function.body]
        if id(function) not in self._returns:
            graph = self._file.cfg.graph(self._file.scopes.inside(function))
            found = [step.node.value for step in graph.exit.before if isinstance(step.node, cst.Return)]
            self._returns[id(function)] = [*found, None] if graph.falls_off_end else found
        return self._returns[id(function)]

    def yields(self, function: Function) -> list[cst.Yield]:
        around = self._file.scopes.function_around
        return [node for node in self._tree.nodes(cst.Yield, function) if around(node) is function]

    def is_generator(self, function: Function) -> bool:
        return bool(self.yields(function))

    def is_entry(self, function: Function) -> bool:
        """Whether it is a module's `forward`, or an `autograd.Function`'s `forward` or `backward`. In any file."""
        if type(function) is not cst.FunctionDef or function.name.value not in ("forward", "backward"):
            return False
        classes = self._file.file_of(function).classes
        method = classes.method(function)
        if method is None or method.owner.is_autograd_function:
            return method is not None
        # A mixin's is one, when a module in its file inherits it.
        users = (method.owner, *classes.subclasses(method.owner)) if method.name == "forward" else ()
        return any(cls.is_module and cls.owner_of(method.name) is method.owner for cls in users)

    def in_forward(self, node: cst.CSTNode) -> bool:
        """Whether `node` is in a `forward`, or in something in this file that one calls or hands on."""
        function = self._file.scopes.function_around(node)
        return function is not None and self.runs_in_forward(function)

    def runs_in_forward(self, function: Function) -> bool:
        key = ("in forward", function)
        known: bool | None = self._fixpoint.settled.get(key)
        return self._fixpoint.solve(key, lambda: self._is_used_by_forward(function), _FLAGS) if known is None else known

    def is_always_guarded(self, node: cst.CSTNode, accepts: Callable[[Condition], bool]) -> bool:
        """Whether a condition that `accepts` guards `node`, or every use in this file of the helper that holds it."""
        return self.is_only_reached_by(node, self._guarded_by(accepts))

    def is_only_reached_by(self, node: cst.CSTNode, accepts: Callable[[cst.CSTNode], bool]) -> bool:
        """Whether `accepts` holds for `node`, or for a use of a helper on every way to it in this file."""
        if accepts(node):
            return True
        function = self._file.scopes.function_around(node)
        if function is None or self.is_entry(function):
            return False

        def at_every_use() -> bool:
            uses = [use for use in self.references(function) if not self._tree.is_inside(use, function)]
            return bool(uses) and all(self.is_only_reached_by(use, accepts) for use in uses)

        return self._fixpoint.solve((accepts, id(function)), at_every_use, _CLAIMS)

    def _make_guard_test(self, accepts: Callable[[Condition], bool]) -> Callable[[cst.CSTNode], bool]:
        return lambda place: any(map(accepts, self._file.guards.around(place)))

    def is_built_in_method(self, node: cst.BaseExpression) -> bool:
        """`x.view` and `x.append` are taken to be a tensor's and a list's, unless this file defines such a method.

        That spares working out `x`, which would be half of the solver's work.
        """
        if type(node) is not cst.Attribute:
            return False
        call = self._tree.call_of(node) if node.attr.value == "backward" else None
        is_common = not CallSite(call).positional if call else node.attr.value in _BUILT_IN_METHODS
        return is_common and not self._tree.defines(node.attr.value) and not self._classes.class_of_self(node.value)

    def _run_by(self, value: Value) -> Callee | None:
        if isinstance(value, Instance):
            callee = call_method(self._file, value.cls) if value.cls else None
            return replace(callee, is_scripted=True) if callee and value.is_scripted else callee
        return value if isinstance(value, Callee) else None

    def _applies_to_modules(self, call: cst.Call) -> bool:
        method = call.func
        if type(method) is not cst.Attribute or method.attr.value != "apply" or len(call.args) != 1:
            return False
        return self._value_of(method.value).is_module

    def _is_used_by_forward(self, function: Function) -> bool:
        if self.is_entry(function):
            return True
        method = self._classes.method(function)
        if method and method.name == "__init__":
            return False
        if method and self._is_used_by_inherited_forward(method):
            return True
        if method:
            return any(self.in_forward(node) and self._names(node, method) for node in self._spelled_like(method))
        return any(map(self.in_forward, [function] if isinstance(function, cst.Lambda) else self.references(function)))

    def _is_used_by_inherited_forward(self, method: Method) -> bool:
        """Whether it overrides a method that the `forward` of a base in another file calls."""
        inherited = method.owner.owner_of("forward") if method.owner.is_module else None
        if method.name.startswith("__") or inherited is None or inherited.node:
            return False
        if (source := self._file.class_source(inherited)) is None:
            return False
        other, base = source
        return any(map(self._graph_of(other).in_forward, other.classes.reads(other.classes.of(base), method.name)))

    def _find_callers(self, function: Function) -> list[tuple[cst.Call, Callee]]:
        method = self._classes.method(function)
        names = [*self.references(function)]
        if method and method.name in ("__init__", "forward", "__call__"):
            classes = self._names_of_inheritors(method)
            # An instance is called, and of an `autograd.Function` the attribute `apply`.
            users = [user for user in map(self._tree.parent, classes) if isinstance(user, cst.Call | cst.Attribute)]
            names += classes if method.name == "__init__" else users
        return [
            (call, callee)
            for call in self._calls_near(names)
            for callee in self.callees_with_overrides(call).all
            if callee.function is function
        ]

    def _names_of_inheritors(self, method: Method) -> list[cst.BaseExpression]:
        """The expressions that name a class which has this very method."""
        family = (method.owner, *self._classes.subclasses(method.owner))
        definitions = (cls.node for cls in family if cls.node and cls.owner_of(method.name) is method.owner)
        bindings = filter(None, map(self._file.scopes.binding_at, definitions))
        return [use for binding in bindings for use in self._file.variables.uses(binding)]

    def _calls_near(self, names: list[cst.BaseExpression]) -> list[cst.Call]:
        """The calls that these expressions, or the variables that they go into, take part in: the candidate callers."""
        calls: dict[cst.Call, None] = {}
        found = dict.fromkeys(names)
        for name in (pending := list(found)):
            parent = self._tree.parent(name)
            call = self._tree.parent(parent) if isinstance(parent, cst.Arg | cst.Attribute) else parent
            further: list[cst.BaseExpression] = []
            if isinstance(call, cst.Call):
                if call is parent or (call.args and call.args[0] is parent):
                    calls[call] = None
                is_transformed = call.func is parent and nodes.last_name(parent) in layers.MODULE_TRANSFORMS
                if is_transformed or self._file.call_to(call, _STAND_INS):
                    further.append(call)
            elif isinstance(parent, cst.IfExp | cst.BooleanOperation):
                further.append(parent)
            elif type(parent) is cst.Return and (factory := self._file.scopes.function_around(name)):
                further += (made for made, _ in self.callers(factory))
            for binding in self._file.scopes.bound_from(name):
                further += self._file.reads(binding)
            pending += (node for node in further if node not in found)
            found.update(dict.fromkeys(further))
        return list(calls)

    def _find_references(self, function: Function) -> Iterator[cst.BaseExpression]:
        scopes = self._file.scopes
        if method := self._classes.method(function):
            yield from (node for node in self._tree.in_order(self._spelled_like(method)) if self._names(node, method))
        elif isinstance(function, cst.Lambda):
            yield function
            yield from (use for binding in scopes.bound_from(function) for use in self._file.variables.uses(binding))
        elif binding := scopes.binding_at(function):
            yield from self._file.variables.uses(binding)

    def _spelled_like(self, method: Method) -> tuple[cst.Attribute, ...]:
        if not self._tree.attributes_named(method.name):
            return ()
        return *self._classes.mentions(method.owner, method.name), *self._not_of_self(method.name)

    def _find_not_of_self(self, name: str) -> list[cst.Attribute]:
        return [node for node in self._tree.attributes_named(name) if not self._classes.class_of_self(node.value)]

    def _names(self, attribute: cst.Attribute, method: Method) -> bool:
        """In an ancestor, `self.name` may mean this override. In a subclass that overrides it, it doesn't."""
        if user := self._classes.class_of_self(attribute.value):
            is_ours = user.owner_of(method.name) is method.owner or method.owner.derives_from(user)
            return is_ours and self._file.scopes.is_read(attribute)
        if self._file.name_elsewhere(attribute):
            return False
        if callee := named_function(self._file, attribute):
            return callee.function is method.node
        return any(_has_method(owner.cls, method) for owner in self._value_of(attribute.value).of_kind(Instance))


_STAND_INS = frozenset({"functools.partial", *flows.FUNCTION_WRAPPERS, *flows.WRAPPERS})


def _has_method(cls: Class | None, method: Method) -> bool:
    return cls is not None and cls.owner_of(method.name) is method.owner
