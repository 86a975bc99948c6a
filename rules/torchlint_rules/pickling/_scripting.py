"""One use of `torch.jit.script` on a function: where the result goes, and what would change if it were plain.

@torch.jit.script    # the *site*
def swish(x): ...    # its *bodies* are this function and the helpers that are compiled with it
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from torchlint.authoring import CallSite, SemanticModel
from torchlint.knowledge import pickling
from torchlint.knowledge.tables import names
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.infer.call_graph import Frame
from torchlint.syntax import nodes
from torchlint_rules.pickling._activations import is_activation
from torchlint_rules.pickling._eager import differs_in_eager_mode, is_frozen_by_trace, may_differ_in_eager_mode
from torchlint_rules.pickling._escapes import Escapes, follow_function
from torchlint_rules.pickling._imported import function_defined_by

_SCRIPT, _TRACE = "torch.jit.script", "torch.jit.trace"
_NEEDS_SCRIPT = names("jit.save jit.freeze", "torch.") | pickling.INSPECTORS


@dataclass
class Scripted:
    model: SemanticModel
    """That of the file which has the site."""
    site: cst.Decorator | cst.Call
    argument: cst.BaseExpression | None
    """What the call is given. None for a decorator."""
    function: cst.FunctionDef
    """In any file."""
    is_traced: bool = False
    others: Sequence[cst.FunctionDef] = ()
    """The further functions that a loop hands to the same call."""
    may_get_anything: bool = False
    """Whether the call may also compile something that isn't seen, such as a module."""

    @property
    def callee(self) -> cst.BaseExpression:
        return self.site.decorator if isinstance(self.site, cst.Decorator) else self.site.func

    @property
    def is_defined_here(self) -> bool:
        return self.model.tree.has(self.function)

    @cached_property
    def escapes(self) -> Escapes:
        if isinstance(self.site, cst.Call):
            return Escapes(self.model, follow_function(self.model, self.site))
        starts: list[Place] = []
        # The decorators above it get the scripted function first. Its name has it only if they all give it back.
        for decorator in reversed(self.function.decorators[: self.function.decorators.index(self.site)]):
            reads, is_given_back = self._inside_decorator(decorator.decorator)
            starts += reads
            if not is_given_back:
                return Escapes(self.model, follow_function(self.model, *starts))
        return Escapes(self.model, follow_function(self.model, self.function, *starts))

    @property
    def is_reported(self) -> bool:
        return bool(self.escapes.keeper or self.escapes.copying) or self.is_offered_as_activation

    @property
    def is_offered_as_activation(self) -> bool:
        """Whether it is an element-wise function of one tensor, under a name that other files are meant to use."""
        if self.is_traced or not is_activation(self.model, self.function, self._bodies):
            return False
        tree, around = self.model.tree, self.model.scopes.function_around
        calls = [call for call in self.escapes.calls if tree.has(call) and around(call)]
        return any(
            not calls or self._is_listed(name) or any(self._is_called_by_a_module(call, name) for call in calls)
            for name in self._global_names()
            if not name.startswith("_")
        )

    @property
    def must_stay_scripted(self) -> bool:
        """Whether something needs the compiled object, or the body would compute something else as plain Python."""
        return (
            self.may_get_anything
            or self._is_name_deleted
            # On a class, a plain function is passed `self`, and a scripted one is not.
            or self.escapes.becomes_a_class_attribute
            or any(map(self._needs_script, self._uses()))
            or any(differs_in_eager_mode(self.model.file_of(body), body) for body in self._bodies)
        )

    @property
    def may_need_scripting(self) -> bool:
        """Whether the plain function can't be shown to compute the same."""
        return (
            not self.escapes.is_complete
            or self._converts_an_int
            or any(may_differ_in_eager_mode(self.model.file_of(body), body) for body in self._bodies)
        )

    @property
    def is_frozen_by_trace(self) -> bool:
        return any(is_frozen_by_trace(self.model.file_of(body), body) for body in self._bodies)

    @property
    def _converts_an_int(self) -> bool:
        """Whether an int is given for a `float` parameter, which only the scripted function converts."""
        home = self.model.file_of(self.function)
        for position, param in enumerate(nodes.positional_parameters(self.function)):
            if param.annotation and home.names.refers_to(param.annotation.annotation, "builtins.float"):
                passed = (CallSite(call).value(param.name.value, position) for call in self.escapes.calls)
                if any(map(self._may_be_an_int, filter(None, (param.default, *passed)))):
                    return True
        return False

    def _may_be_an_int(self, node: cst.BaseExpression) -> bool:
        sources = self.model.flow.sources(node, callers=True)
        return any(isinstance(nodes.number_value(source.node), int) for source in sources)

    @property
    def _is_name_deleted(self) -> bool:
        """pickle finds the plain function by its name."""
        tree = self.model.file_of(self.function).tree
        mentions = tree.named(self.function.name.value) if tree.nodes(cst.Del) else ()
        return any(isinstance(tree.statement_of(mention), cst.Del) for mention in mentions)

    @cached_property
    def _bodies(self) -> list[cst.FunctionDef]:
        functions, file_of = [self.function, *self.others], self.model.file_of
        helpers = (
            callee.function
            for function in functions
            for effect in file_of(function).summaries.effects_within(function.body).in_order
            for callee in file_of(effect.call).calls.callees(effect.call).all
        )
        return list(dict.fromkeys([*functions, *(helper for helper in helpers if isinstance(helper, cst.FunctionDef))]))

    def _global_names(self) -> list[str]:
        """The module-level names that it is first given."""
        if isinstance(self.site, cst.Decorator):
            return [self.function.name.value] if self.function.decorators[0] is self.site else []
        scopes = self.model.scopes
        variables = self.escapes.variables
        return [variable.name for variable in variables if variable.scope is scopes.module and "." not in variable.name]

    def _inside_decorator(self, decorator: cst.BaseExpression) -> tuple[list[Place], bool]:
        """Where a decorator reads the function that it is given, and whether it returns that."""
        callee = self.model.calls.targets(decorator).only
        parameters = nodes.positional_parameters(callee.function)[callee.implicit :] if callee else []
        if callee is None or not parameters:
            return [], False
        home = self.model.file_of(callee.function)
        binding = home.scopes.binding_at(parameters[0])
        reads = home.variables.uses(binding) if binding else []
        is_given_back = any(result in reads for result in home.calls.returns(callee.function))
        return [Place(read, previous=Place(decorator)) for read in reads], is_given_back

    def _is_listed(self, name: str) -> bool:
        lists = (binding.value for binding in self.model.scopes.module.bindings.get("__all__", ()) if binding.value)
        entries = (entry for listed in lists for entry in self.model.tree.walk(listed, cst.SimpleString))
        return name in map(nodes.string_value, entries)

    def _is_called_by_a_module(self, call: cst.Call, name: str) -> bool:
        """Libraries offer an activation as a function and as a module. One that only functions call is their kernel."""
        return nodes.dotted(call.func) == name and self.model.classes.module_method_around(call) is not None

    def _uses(self) -> list[cst.BaseExpression]:
        """With the attributes that are spelled as one that stores it, whose owners value flow may not know."""
        stored_as = {store.name for store in self.escapes.attribute_stores if store.is_direct and store.name}
        alike = (attribute for name in stored_as for attribute in self.model.tree.attributes_named(name))
        return [*(place.node for place in self.escapes.aliases), *alike]

    def _needs_script(self, use: cst.BaseExpression) -> bool:
        home = self.model.file_of(use)
        if isinstance(parent := home.tree.parent(use), cst.Attribute):
            return parent.attr.value in pickling.SCRIPT_ONLY_ATTRIBUTES
        return home.call_to(home.tree.call_given(use), _NEEDS_SCRIPT) is not None


def scripted_by(model: SemanticModel, site: cst.CSTNode, frame: Frame | None = None) -> Scripted | None:
    """For a decorator or call, in any file, that compiles a module-level function."""
    home = model.file_of(site)
    if isinstance(site, cst.Decorator):
        function = home.tree.parent(site)
        if not isinstance(function, cst.FunctionDef) or not home.names.refers_to(site.decorator, _SCRIPT):
            return None
        return Scripted(home, site, None, function) if _is_global(home, function) else None
    call = home.call_to(site, pickling.COMPILERS)
    argument = call.value("obj" if call.qualified == _SCRIPT else "func", 0) if call else None
    if call is None or argument is None:
        return None
    sources = [source.node for source in home.flow.sources(Place(argument, frame=frame), callers=True)]
    defined = [function_defined_by(home, source) for source in sources]
    functions = list(dict.fromkeys(function for function in defined if function and _is_global(home, function)))
    # After `f = script(f)`, the call is one of its own sources.
    is_mixed = any(
        function not in functions and source is not site for source, function in zip(sources, defined, strict=True)
    )
    is_shared = any(
        isinstance(binding.node, cst.Param) for origin in home.origins(argument) for binding in home.bindings(origin)
    )
    if not functions or (is_mixed and is_shared):
        return None
    return Scripted(
        home, call.node, argument, functions[0], call.qualified == _TRACE, functions[1:], is_mixed or is_shared
    )


def _is_global(model: SemanticModel, function: cst.FunctionDef) -> bool:
    return model.file_of(function).scopes.around(function).parent is None
