"""One file's part of the value-flow graph, built on demand.

Each construct's edges are written once, as the edges into it. The edges out of a vertex are found by asking the
constructs around it, so a search finds the same paths in both directions. The edges by which a value leaves a function
for its caller depend on the call string, and are left to the search.
"""

from collections.abc import Iterator
from functools import cache

import libcst as cst

from torchlint.knowledge import flows, frameworks
from torchlint.semantic.dataflow import crossings, heap
from torchlint.semantic.dataflow.edges import (
    KEEP_ALL,
    OPAQUE,
    SHUFFLE,
    Contents,
    Edge,
    Inflow,
    Result,
    Route,
    Step,
    Vertex,
    put,
    take,
)
from torchlint.semantic.dataflow.expressions import into_expression, into_library_call
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.index.writes import ANY_ITEM, Key, KeyKind, writes_of
from torchlint.semantic.infer.solver import Solver
from torchlint.semantic.resolve.classes import Class
from torchlint.semantic.resolve.file import ResolvedFile
from torchlint.semantic.resolve.functions import Callee, is_super, named_class, named_function
from torchlint.semantic.resolve.records import field_behind
from torchlint.syntax import nodes

_PARTS = (cst.Arg, cst.BaseElement, cst.BaseDictElement)


class FlowGraph:
    def __init__(self, file: ResolvedFile) -> None:
        self._file = file
        self._tree = file.tree
        self._calls = file.analysis(Solver).calls
        self._callees = cache(self._calls.callees_with_overrides)
        self._into: dict[Vertex, Inflow] = {}
        self._into_from_elsewhere: dict[Contents, Inflow] = {}
        self._may_store = cache(self._find_store)
        self._out_of: dict[Vertex, list[Edge]] = {}
        self._by_source: dict[Vertex, dict[Vertex, list[Edge]]] = {}
        self._across: dict[tuple[int, Callee], list[Edge]] = {}

    def into(self, vertex: Vertex) -> Inflow:
        inflow = self._into.get(vertex)
        if inflow is None:
            inflow = self._into[vertex] = self._find_inflow(vertex)
        return inflow

    def into_field(self, contents: Contents, name: str) -> Inflow:
        """Like `into`, for a search after one field.

        Most fields, such as a configuration's, are never stored in the file that reads them. Then only another file
        can, so the calls that would take solving, or that stay in this one, are left out.
        """
        if self._may_store(name):
            return self.into(contents)
        if contents not in self._into_from_elsewhere:
            edges = self._stores_through(contents.binding, only_elsewhere=True)
            self._into_from_elsewhere[contents] = Inflow([edge for edge in edges if edge.target == contents])
        return self._into_from_elsewhere[contents]

    def out_of(self, vertex: Vertex) -> list[Edge]:
        if vertex not in self._out_of:
            self._out_of[vertex] = [edge for edge in self._near(vertex) if edge.source == vertex]
        return self._out_of[vertex]

    def across(self, call: cst.Call, callee: Callee) -> list[Edge]:
        """For a call in this file."""
        if (id(call), callee) not in self._across:
            self._across[id(call), callee] = crossings.across(self._file, call, callee)
        return self._across[id(call), callee]

    def _find_inflow(self, vertex: Vertex) -> Inflow:
        if type(vertex) is Binding:
            return self._into_binding(vertex)
        if type(vertex) is Contents:
            return Inflow([edge for edge in self._stores_through(vertex.binding) if edge.target == vertex])
        if type(vertex) is Result:
            return self._into_result(vertex)
        if type(vertex) is cst.Name:
            is_keyword = vertex.value in ("None", "True", "False")
            return OPAQUE if is_keyword else self._into_variable(vertex, self._file.bindings(vertex))
        if type(vertex) is cst.Attribute:
            return self._into_attribute(vertex)
        return self._into_call(vertex) if type(vertex) is cst.Call else into_expression(vertex)  # type: ignore[arg-type]

    def _into_variable(self, read: cst.Name | cst.Attribute, bindings: list[Binding]) -> Inflow:
        if bindings and bindings[0].kind is not BindingKind.IMPORT:
            around = self._file.scopes.function_around(read) or self._tree.module
            is_field = isinstance(read, cst.Attribute)
            routes = (
                Route.CLASS_FIELD if is_field and binding.scope.node is not around else Route.PLAIN
                for binding in bindings
            )
            return Inflow([Edge(binding, read, route=route) for binding, route in zip(bindings, routes, strict=True)])
        imported = None if named_class(self._file, read) else self._file.imported_binding(read)
        return Inflow([Edge(imported[1], read)]) if imported and imported[1].value else OPAQUE

    def _into_attribute(self, read: cst.Attribute) -> Inflow:
        name, owner = read.attr.value, read.value
        if self._file.names.qualified(read) and not self._file.bindings(read) and not self._is_variable(owner):
            return self._into_variable(read, [])
        if name in flows.ARRAY_PROPERTIES and not self._file.classes.class_of_self(owner) and not self._may_store(name):
            return OPAQUE
        bindings = [binding for binding in self._file.bindings(read) if binding.kind is not BindingKind.DEFINITION]
        stored = self._into_variable(read, bindings).edges if bindings else []
        if self._file.variables.reaching(nodes.dotted(read) or "", read).complete:
            return Inflow(stored)
        made = variable.assigned if (variable := self._file.variables.only_binding(owner)) else owner
        its_class = named_class(self._file, made.func) if type(made) is cst.Call else None
        field = (take(Key(KeyKind.FIELD, field_behind(self._file, its_class, name))),)
        if cls := self._file.classes.class_of_self(owner):
            stored = stored or [Edge(source, read, route=Route.CLASS_FIELD) for source in self._inherited(cls, name)]
            return Inflow([*stored, Edge(owner, read, field, Route.OWN_FIELD)], is_closed=bool(stored))
        if name in frameworks.UNWRAPPED and not stored:
            return Inflow([Edge(owner, read, route=Route.WRAPPER)])
        return Inflow(stored if stored and named_class(self._file, owner) else [*stored, Edge(owner, read, field)])

    def _is_variable(self, node: cst.BaseExpression) -> bool:
        """Whether it is an imported object of the project's, and no module or class."""
        imported = None if named_class(self._file, node) else self._file.imported_binding(node)
        return imported is not None and imported[1].value is not None

    def _inherited(self, cls: Class, name: str) -> Iterator[Vertex]:
        """The getter of a property, or else the stores that a base in another file makes."""
        for home, node in self._file.class_sources(cls):
            bindings = home.scopes.inside(node).bindings.get(name, [])
            if bindings and isinstance(getter := bindings[0].node, cst.FunctionDef):
                yield from [Result(getter)] if home.classes.is_property(getter) else ()
                return
            if home is not self._file and (stores := [*home.classes.stores(home.classes.of(node), name), *bindings]):
                yield from stores
                return

    def _into_call(self, call: cst.Call) -> Inflow:
        callees = self._callees(call)
        if not any(callee.gets_arguments for callee in callees.all):
            return into_library_call(self._file, call)
        edges = [edge for callee in callees.all for edge in self.across(call, callee) if edge.target is call]
        return Inflow(edges, callees.is_complete, is_new=not all(callee.gives_result for callee in callees.all))

    def _into_binding(self, binding: Binding) -> Inflow:
        stored = Edge(Contents(binding), binding, KEEP_ALL)
        value = binding.value
        if isinstance(binding.node, cst.Param):
            return Inflow([] if binding.is_receiver else [stored], is_new=bool(binding.node.star))
        if value is None:
            return Inflow([stored], is_closed=False)
        if binding.kind is BindingKind.AUGMENTED and isinstance(old := binding.node, cst.BaseExpression):
            return Inflow([stored, Edge(old, binding, KEEP_ALL), Edge(value, binding, SHUFFLE)], is_new=True)
        # A context manager counts as holding what it yields, as the generator behind most does.
        steps: list[Step] = [] if binding.kind is BindingKind.ASSIGNMENT else [take(ANY_ITEM)]
        for index in binding.path:
            steps += SHUFFLE if index is None else [take(Key(KeyKind.ITEM, index))]
        return Inflow([Edge(value, binding, tuple(steps)), stored], is_new=binding.path[-1:] == (None,))

    def _into_result(self, result: Result) -> Inflow:
        if not (yields := self._calls.yields(result.function)):
            returned = self._calls.returns(result.function)
            is_stub = not returned
            return Inflow([Edge(value, result) for value in returned if value], not is_stub and None not in returned)
        edges = [
            Edge(value.item, result, SHUFFLE) if isinstance(value, cst.From) else Edge(value, result, (put(ANY_ITEM),))
            for value in (node.value for node in yields)
            if value
        ]
        return Inflow(edges, is_new=True)

    def _find_store(self, name: str) -> bool:
        is_computed = any(map(self._tree.calls, ("setattr", "add_module", "register_module")))
        return is_computed or any(map(self._file.scopes.binding_at, self._tree.targets_named(name)))

    def _stores_through(self, binding: Binding, *, only_elsewhere: bool = False) -> Iterator[Edge]:
        reads: list[cst.BaseExpression] = [*self._file.reads(binding, only_handles=True)]
        if binding.is_receiver:
            reads += filter(is_super, self._tree.nodes(cst.Call, binding.scope.node))
        for read in reads:
            part: cst.CSTNode | None = read
            while isinstance(part, cst.BaseExpression):
                yield from (heap.aliases_at if only_elsewhere else heap.stores_at)(self._file, part)
                if not only_elsewhere or self._may_leave_the_file(part):
                    yield from self._across_calls_given(part)
                outer = self._tree.parent(part)
                part = outer if isinstance(outer, cst.Attribute | cst.Subscript) and outer.value is part else None

    def _may_leave_the_file(self, node: cst.BaseExpression) -> bool:
        """Whether it has a method called on it, or is given to a function that is imported by name."""
        if call := self._tree.call_given(node):
            callee = named_function(self._file, call.func)
            return callee is not None and not self._tree.has(callee.function)
        return self._tree.method_call_on(node) is not None

    def _across_calls_given(self, node: cst.BaseExpression) -> Iterator[Edge]:
        """For the call of which `node` is an argument, the receiver or the callee."""
        parent = self._tree.parent(node)
        call = self._tree.parent(parent) if isinstance(parent, cst.Arg | cst.Attribute) else parent
        if not isinstance(call, cst.Call):
            return
        for callee in self._callees(call).all:
            yield from self.across(call, callee)
        if self._file.call_to(call, "functools.partial") and call.args:
            functions = (callee.function for callee in self._calls.targets(call.args[0].value).all)
            for later, callee in (
                pair for function in functions if self._tree.has(function) for pair in self._calls.callers(function)
            ):
                yield from self.across(later, callee) if callee.partial is call else ()

    def _near(self, vertex: Vertex) -> Iterator[Edge]:
        """Edges among which are all those out of `vertex`."""
        match vertex:
            case Binding():
                yield from self._out_of_binding(vertex)
            case Contents(binding=binding):
                yield from self.into(binding).edges
                yield from heap.stores_at(self._file, binding.assigned) if binding.assigned else ()
            case Result(function=function):
                is_getter = isinstance(function, cst.FunctionDef) and self._file.classes.is_property(function)
                reads = self._calls.references(function) if is_getter else ()
                yield from (Edge(vertex, read, route=Route.CLASS_FIELD) for read in reads)
            case _:
                for consumer in self._consumers(vertex):
                    yield from self._from(vertex, consumer)
                for container, _ in writes_of(self._tree, vertex):
                    yield from heap.stores_at(self._file, container)
                yield from self._across_calls_given(vertex)
                param = self._tree.parent(vertex)
                if isinstance(param, cst.Param) and (binding_of_param := self._file.scopes.binding_at(param)):
                    yield Edge(vertex, binding_of_param)

    def _from(self, source: Vertex, target: Vertex) -> list[Edge]:
        """Indexed, since a long display has as many edges as elements."""
        if target not in self._by_source:
            by_source = self._by_source[target] = {}
            for edge in self.into(target).edges:
                by_source.setdefault(edge.source, []).append(edge)
        return self._by_source[target].get(source, [])

    def _out_of_binding(self, binding: Binding) -> Iterator[Edge]:
        for read in self._file.reads(binding):
            yield from self._from(binding, read)
        if isinstance(binding.node, cst.Attribute):
            yield from heap.stores_at(self._file, binding.node.value)
        own = self._file.classes.own_attribute(binding.node)
        for home, node in self._file.class_sources(own[0]) if own else ():
            if own and home is not self._file:
                reads = home.classes.reads(home.classes.of(node), own[1])
                yield from (Edge(binding, read, route=Route.CLASS_FIELD) for read in reads)

    def _consumers(self, node: cst.BaseExpression) -> Iterator[Vertex]:
        yield from self._file.scopes.bound_from(node)
        parent = self._tree.parent(node)
        outer = self._tree.parent(parent) if parent else None
        if isinstance(parent, cst.AugAssign) and (augmented := self._file.scopes.binding_at(node)):
            yield augmented
        elif isinstance(parent, cst.Return | cst.Yield | cst.From | cst.Lambda):
            function: Function | None = self._file.scopes.function_around(node)
            yield from [Result(function)] if function else ()
        elif isinstance(parent, cst.Attribute) and isinstance(outer, cst.Call) and outer.func is parent:
            yield outer
        elif isinstance(outer, cst.AssignTarget) or (isinstance(outer, cst.AnnAssign) and outer.target is parent):
            return  # `table[key] = value` doesn't read the entry.
        elif isinstance(consumer := outer if isinstance(parent, _PARTS) else parent, cst.BaseExpression):
            yield consumer
