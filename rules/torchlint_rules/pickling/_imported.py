"""The values that reach this file from the project's others, for rules that start where a value is made.

    from activations import make_gate, TABLE
    self.gate = make_gate()    # the lambda that `make_gate` returns arrives at this call
    self.act = TABLE[name]     # those in the table arrive at `TABLE`

What a constructor makes for its own object is left out: that is found in the file of its class. So is the result of a
call that no constructor is near, since reading every imported function would cost more than the rest of the rules.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers, pickling
from torchlint.selectors import calls_through_imports
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import Binding, BindingKind, Function
from torchlint.semantic.resolve.functions import named_class
from torchlint.semantic.summaries.results import Produced, holds_for_a_callee
from torchlint.syntax import nodes
from torchlint_rules.pickling._escapes import INSIDE_A_LIBRARY_OBJECT
from torchlint_rules.pickling._members import is_local, member_made_by

_DEAD_ENDS = (cst.Expr, cst.Comparison, cst.ComparisonTarget, cst.If, cst.WithItem, cst.Annotation, cst.Decorator)
_Asker = Callable[[SemanticModel, str], bool | None]


class ImportedValues:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def calls_in(self, scopes: Iterable[cst.CSTNode]) -> list[cst.Call]:
        """Those of imported functions, and of methods inherited from another file, in some functions or the module."""
        wanted = set(scopes)
        calls = (call for call in self._foreign_calls if self._scope_of(call) in wanted) if wanted else ()
        return [call for call in calls if self._model.name_elsewhere(call.func)]

    @cached_property
    def _foreign_calls(self) -> list[cst.Call]:
        """All that may be such, by their spelling."""
        model, tree = self._model, self._model.tree
        ancestors = {cls for node in tree.nodes(cst.ClassDef) for cls in model.classes.of(node).mro if cls.path}
        inherited = tree.identifiers & frozenset().union(*(cls.members for cls in ancestors))
        methods = (call for name in inherited for call in tree.calls_named(name))
        return tree.in_order({*model.analysis(calls_through_imports), *methods})

    @cached_property
    def arrivals(self) -> list[Produced]:
        """The functions and unpicklable objects that are kept or passed on. An imported `def` is its own source."""
        found, barren = list[Produced](), set[str | None]()
        for entrance, named, asker in self._entrances():
            name = self._model.name_elsewhere(named)
            if name in barren or self._model.fact(named, asker) is False:
                continue
            if entrance is not named or not self._model.in_forward(entrance):
                made = list(self._arrivals_at(entrance))
                barren.update(() if made else [name])
                found += made
        return found

    def _entrances(self) -> Iterator[tuple[cst.BaseExpression, cst.BaseExpression, _Asker]]:
        """Each with what it reads or calls, and the fact that may rule it out."""
        calls = filter(self._is_used, self.calls_in(self._constructing_code()))
        yield from ((call, call.func, _returns_something_unpicklable) for call in calls)
        yield from ((read, read, _holds_something_unpicklable) for read in self._imported_reads())

    def _arrivals_at(self, entrance: cst.BaseExpression) -> Iterator[Produced]:
        def is_back_here(place: Place) -> bool:
            return place.previous is not None and self._model.tree.has(place.node)

        for source in _unpicklable_sources(self._model, entrance, is_back_here):
            yield Produced(source, Place(entrance, source.within))

    def _constructing_code(self) -> list[cst.CSTNode]:
        """Each `__init__`, the functions that one names, and the top level of a file of modules."""
        tree = self._model.tree
        functions = tree.nodes(cst.FunctionDef)
        initialisers = (function for function in functions if function.name.value == "__init__")
        named = {name.value for initialiser in initialisers for name in tree.nodes(cst.Name, initialiser)}
        top_level = [tree.module] if self._model.defines_modules else []
        return [*top_level, *(function for function in functions if function.name.value in named)]

    def _scope_of(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._model.scopes.function_around(node) or self._model.tree.module

    def _imported_reads(self) -> Iterator[cst.BaseExpression]:
        """Other than those that are just called."""
        model, tree = self._model, self._model.tree
        imports = filter(None, map(model.scopes.binding_at, tree.nodes(cst.ImportAlias)))
        for binding in (binding for binding in imports if binding.kind is BindingKind.IMPORT):
            module = (binding.reference or "").partition(":")[0]
            for name in model.variables.uses(binding) if model.project.find_module(model.path, module) else ():
                read: cst.CSTNode | None = name
                while isinstance(read, cst.Name | cst.Attribute) and not tree.call_of(read):
                    if model.name_elsewhere(read):
                        yield from [read] if self._is_used(read) else ()
                        break
                    read = tree.parent(read)

    def _is_used(self, node: cst.BaseExpression) -> bool:
        """Whether it, or a part of it, may go on to be stored."""
        tree = self._model.tree
        method = tree.method_call_on(node)
        return not isinstance(tree.parent(node), _DEAD_ENDS) and not (method and method[0] == "keys")


def _returns_something_unpicklable(home: SemanticModel, name: str) -> bool | None:
    def returns_one(file: SemanticModel, function: Function) -> bool:
        defaults = (param.default for param in nodes.parameters(function))
        results = filter(None, (*file.calls.returns(function), *defaults))
        return file.calls.is_generator(function) or any(any(_unpicklable_sources(file, node)) for node in results)

    return holds_for_a_callee(home, name, returns_one)


def _holds_something_unpicklable(home: SemanticModel, name: str) -> bool | None:
    def holds_one(binding: Binding) -> bool:
        if isinstance(binding.node, cst.FunctionDef):
            return bool(binding.node.decorators)
        return not isinstance(binding.node, cst.Name) or any(_unpicklable_sources(home, binding))

    bindings = home.definitions(name)
    return any(map(holds_one, bindings)) if bindings else None


def _unpicklable_sources(
    model: SemanticModel, start: cst.BaseExpression | Binding, skip: Callable[[Place], bool] = lambda _: False
) -> Iterator[Place]:
    """Unlike `summaries.produced_by`, it opens torch's containers, and stays out of constructors."""

    def is_beside_the_point(place: Place) -> bool:
        if type(place.node) is cst.Call:
            cls = named_class(model.file_of(place.node), place.node.func)
            if cls and cls.defines(*pickling.STATE_HOOKS):
                return True
        return skip(place) or (type(place.node) in (cst.Call, cst.Lambda) and _is_in_a_constructor(place))

    def members(place: Place) -> Iterator[Place]:
        container = None if place.path else model.file_of(place.node).call_to(place.node, layers.MODULE_CONTAINERS)
        for argument in container.node.args if container else ():
            yield replace(place.then(argument.value), within=INSIDE_A_LIBRARY_OBJECT)

    search = model.flow.backward(start, through=members, skip=is_beside_the_point, into_containers=True, wrappers=True)
    for source in dict.fromkeys(source.place for source in search.run().sources):
        if not _is_in_a_constructor(source) and _may_be_unpicklable(model.file_of(source.node), source.node):
            yield source


def _may_be_unpicklable(home: SemanticModel, source: cst.BaseExpression) -> bool:
    if isinstance(source, cst.Call):
        return bool(home.call_to(source, pickling.COMPILERS) or member_made_by(home, source))
    if function := function_defined_by(home, source):
        return bool(function.decorators) or is_local(home.file_of(function), function)
    return isinstance(source, cst.Lambda)


def flow_path(made: Produced) -> list[cst.BaseExpression]:
    """From the arrival back to the source."""
    return [place.node for place in made.source.trail()][::-1]


def function_defined_by(model: SemanticModel, source: cst.BaseExpression) -> cst.FunctionDef | None:
    """The `def` that a backward search has ended at."""
    home = model.file_of(source)
    imported = home.imported_binding(source)
    bindings = [imported[1]] if imported else home.bindings(source)
    return next((binding.node for binding in bindings if isinstance(binding.node, cst.FunctionDef)), None)


def _is_in_a_constructor(source: Place) -> bool:
    return source.frame is not None and not all(frame.callee.gives_result for frame in source.frame.chain())
