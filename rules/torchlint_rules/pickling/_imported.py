"""The values that reach this file from the project's others, for rules that start where a value is made.

    from activations import make_gate, TABLE
    self.gate = make_gate()    # the lambda that `make_gate` returns arrives at this call
    self.act = TABLE[name]     # those in the table arrive at `TABLE`

What a constructor makes for its own object is left out: that is found in the file of its class. So is the result of a
call that no constructor is near, since reading every imported function would cost more than the rest of the rules.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import layers, pickling
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.resolve.functions import named_class
from torchlint.semantic.resolve.names import IN_FILE
from torchlint.semantic.summaries.results import Produced
from torchlint.summaries import CLOSURE
from torchlint_rules.pickling._escapes import INSIDE_A_LIBRARY_OBJECT
from torchlint_rules.pickling._members import member_made_by
from torchlint_rules.pickling._mentions import Mentions

_DEAD_ENDS = (cst.Expr, cst.Comparison, cst.ComparisonTarget, cst.If, cst.WithItem, cst.Annotation, cst.Decorator)
_MAKERS = frozenset({CLOSURE, *pickling.COMPILERS, *pickling.UNPICKLABLE_RESULTS, *pickling.CACHES})


class ImportedValues:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model

    def calls_in(self, scopes: Iterable[cst.CSTNode]) -> list[cst.Call]:
        """Those of imported functions, and of methods inherited from another file, in some functions or the module."""
        tree = self._model.tree
        calls = (call for scope in {*scopes} for call in tree.nodes(cst.Call, scope) if self._scope_of(call) is scope)
        return tree.in_order(call for call in calls if self._imported_name(call.func))

    @cached_property
    def arrivals(self) -> list[Produced]:
        """The functions and unpicklable objects that are kept or passed on. An imported `def` is its own source."""
        mentions, barren, found = Mentions(self._model, _MAKERS), set[str](), []
        for entrance, name in self._entrances():
            if name not in barren and mentions.leads_to_a_maker(name):
                made = [made for made in self._arrivals_at(entrance) if self._may_be_unpicklable(made.source.node)]
                barren.update(() if made else [name])
                found += made
        return found

    def _may_be_unpicklable(self, source: cst.BaseExpression) -> bool:
        home = self._model.file_of(source)
        if isinstance(source, cst.Call):
            return bool(home.call_to(source, pickling.COMPILERS) or member_made_by(home, source))
        return isinstance(source, cst.Lambda) or function_defined_by(home, source) is not None

    def _entrances(self) -> list[tuple[cst.BaseExpression, str]]:
        """Each with the qualified name of what is read or called."""
        calls = filter(self._is_used, self.calls_in(self._constructing_code()))
        named = (*((call, call.func) for call in calls), *((read, read) for read in self._imported_reads()))
        return [(entrance, name) for entrance, node in named if (name := self._imported_name(node))]

    def _arrivals_at(self, entrance: cst.BaseExpression) -> Iterator[Produced]:
        """Unlike `summaries.produced_by`, it opens torch's containers, and stays out of constructors."""
        model = self._model

        def is_beside_the_point(place: Place) -> bool:
            if model.tree.has(place.node):
                return place.previous is not None
            cls = named_class(model.file_of(place.node), place.node.func) if isinstance(place.node, cst.Call) else None
            if cls and cls.defines(*pickling.STATE_HOOKS):
                return True
            return isinstance(place.node, cst.Call | cst.Lambda) and _is_in_a_constructor(place)

        def members(place: Place) -> Iterator[Place]:
            container = None if place.path else model.file_of(place.node).call_to(place.node, layers.MODULE_CONTAINERS)
            for argument in container.node.args if container else ():
                yield replace(place.then(argument.value), within=INSIDE_A_LIBRARY_OBJECT)

        search = model.flow.backward(
            entrance, through=members, skip=is_beside_the_point, into_containers=True, wrappers=True
        )
        for source in dict.fromkeys(source.place for source in search.run().sources):
            if not _is_in_a_constructor(source):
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
                    if self._imported_name(read):
                        yield from [read] if self._is_used(read) and not model.in_forward(read) else ()
                        break
                    read = tree.parent(read)

    def _imported_name(self, node: cst.BaseExpression) -> str | None:
        """The qualified name of a function, a variable or an inherited member of another file."""
        if own := self._model.classes.own_attribute(node):
            owner = own[0].owner_of(own[1])
            return f"{owner.name}.{own[1]}" if owner and owner.path else None
        qualified = self._model.names.qualified(node)
        path, _, name = (qualified or "").rpartition(IN_FILE)
        return qualified if path and name and path != self._model.path and not named_class(self._model, node) else None

    def _is_used(self, node: cst.BaseExpression) -> bool:
        """Whether it, or a part of it, may go on to be stored."""
        tree = self._model.tree
        method = tree.method_call_on(node)
        return not isinstance(tree.parent(node), _DEAD_ENDS) and not (method and method[0] == "keys")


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
