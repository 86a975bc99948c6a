"""The fix that puts `nn.Identity()` in the place of `lambda x: x`."""

from collections.abc import Iterator

import libcst as cst

from torchlint.edits.fixer import Fixer
from torchlint.findings import Edit, Fix
from torchlint.knowledge import layers, pickling
from torchlint.semantic.index.cfg import CfgNode
from torchlint.semantic.index.scopes import Binding, Function
from torchlint.semantic.infer.values import Primitive
from torchlint.semantic.model import SemanticModel
from torchlint.semantic.resolve.classes import Class
from torchlint.source.mentions import Mention
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.pickling._escapes import Escapes, follow_function

_CHILD_LISTS = ("children", "named_children", "_modules")
_DESCENDANT_LISTS = ("modules", "named_modules")
_PICKS_BY_TYPE = ("isinstance", "hasattr", "type", "__class__")


class IdentityFixes(Fixer):
    def for_function(self, function: Function) -> Fix | None:
        if not isinstance(function, cst.Lambda) or not _is_identity(function) or self._edit.has_comment(function):
            return None
        target, identity = self._target_of(function), self._imports.spell("torch.nn.Identity", function)
        own = self._model.classes.own_attribute(target) if target else None
        if target is None or own is None or identity is None:
            return None
        escapes = Escapes(self._model, follow_function(self._model, function))
        if not self._can_be_a_child(target, *own, escapes):
            return None
        make = (
            Fix.safe
            if self._is_only_called(own[1], escapes) and not self._sees_children(own[0], escapes)
            else Fix.unsafe
        )
        # A call needs no parentheses, unless they hold it on a line of its own.
        is_tight = self._tree.outer_text(function) == f"({self._tree.text(function)})"
        outer, text = self._tree.outer_span(function), self._tree.source.text
        is_spaced = not (text[outer.start - 1].isalpha() or text[outer.end : outer.end + 1].isalpha())
        span = outer if is_tight and is_spaced else self._tree.span(function)
        return make(f"Use `{identity.text}()`", Edit(span, f"{identity.text}()"), *identity.edits)

    def _target_of(self, function: cst.Lambda) -> cst.BaseExpression | None:
        outers = self._tree.ancestors(function)
        match next(outer for outer in outers if not isinstance(outer, cst.IfExp | cst.BooleanOperation)):
            case cst.Assign(targets=[cst.AssignTarget(target=target)]) | cst.AnnAssign(target=target):
                return target
        return None

    def _sees_children(self, cls: Class, escapes: Escapes) -> bool:
        """Whether this file, or code elsewhere that is seen to get the module, would notice one more child."""
        parts = [self._tree.module, *self._code_elsewhere(cls, escapes)]
        return any(_walks_over_children(self._model.file_of(code), code) for code in parts)

    def _is_only_called(self, attribute: str, escapes: Escapes) -> bool:
        """Code that inspects it, or stores it a second time, can tell a module from a function."""
        uses = [*(place.node for place in escapes.aliases), *self._on_other_objects(attribute)]
        stores = sum(store.is_direct for store in escapes.attribute_stores)
        return escapes.is_complete and stores == 1 and not any(map(self._is_examined, uses))

    def _is_examined(self, use: cst.BaseExpression) -> bool:
        home = self._model.file_of(use)
        if call := home.tree.call_given(use):
            return not self._model.flow.goes_on(use) and not home.call_to(call, pickling.CALLERS)
        return isinstance(home.tree.parent(use), cst.Attribute)

    def _on_other_objects(self, attribute: str) -> list[cst.Attribute]:
        """Each `anything.attribute`, which may be this one, though value flow doesn't show it."""
        return [node for node in self._tree.attributes_named(attribute) if not self._model.classes.own_attribute(node)]

    def _can_be_a_child(self, target: cst.BaseExpression, cls: Class, attribute: str, escapes: Escapes) -> bool:
        """`nn.Module` treats an attribute that holds a module differently from any other."""
        if cls.defines(attribute) or not cls.outside_bases.isdisjoint(layers.MODULE_CONTAINERS):
            return False
        on_others = self._on_other_objects(attribute)
        calls = [*escapes.calls, *filter(None, map(self._tree.call_of, on_others))]
        stores = [
            *self._model.classes.stores(cls, attribute),
            *filter(None, map(self._model.scopes.binding_at, on_others)),
            *self._stores_elsewhere(cls, attribute, escapes),
        ]
        return (
            self._model.cfg.is_dominated_by(target, self._initialises)
            and not any(argument.keyword or argument.star == "**" for call in calls for argument in call.args)
            and all(self._may_follow_a_module(store, target) for store in stores)
            and not any(self._is_set_by_name(word, attribute) for word in self._tree.named("setattr"))
            and not self._may_be_set_by_an_importer(cls, attribute)
        )

    def _may_be_set_by_an_importer(self, cls: Class, attribute: str) -> bool:
        """A subclass, or the code that builds the model, may put a function of its own there."""
        questions = (Mention.BASE, cls.short_name), (Mention.STORE, attribute), (Mention.SET_BY_NAME, attribute)
        return any(self._model.project.search(self._model.path, *question) != [] for question in questions)

    def _stores_elsewhere(self, cls: Class, attribute: str, escapes: Escapes) -> Iterator[Binding]:
        """By the bases and helpers in other files. A base's `__init__` has run already."""
        for code in self._code_elsewhere(cls, escapes):
            home = self._model.file_of(code)
            for store in filter(None, map(home.scopes.binding_at, home.tree.attributes_named(attribute, code))):
                method = home.classes.method_around(store.node)
                if method is None or method.name != "__init__":
                    yield store

    def _code_elsewhere(self, cls: Class, escapes: Escapes) -> set[cst.CSTNode]:
        """In other files: the bases of the class, and the functions that are seen to get an instance."""
        code: set[cst.CSTNode] = {node for _, node in self._model.class_sources(cls)}
        code |= {place.frame.callee.function for place in escapes.places if place.frame}
        return {node for node in code if not self._tree.has(node)}

    def _is_set_by_name(self, setter: cst.Name, attribute: str) -> bool:
        call = self._tree.call_of(setter)
        return call is not None and nodes.string_value(CallSite(call).value(None, 1)) == attribute

    def _initialises(self, step: CfgNode) -> bool:
        call = step.node.value if isinstance(step.node, cst.Expr) else None
        return isinstance(call, cst.Call) and nodes.last_name(call.func) == "__init__"

    def _may_follow_a_module(self, store: Binding, first: cst.BaseExpression) -> bool:
        """Only a module or None can be assigned over a child."""
        if store.scope is self._model.scopes.around(first) and not self._model.cfg.can_reach(first, store.node):
            return True
        values = self._model.file_of(store.node).values.of_binding(store)
        return values.is_module or values.is_just(Primitive.NONE)


def _walks_over_children(home: SemanticModel, code: cst.CSTNode) -> bool:
    """A walk over all descendants that picks them by type passes a new one by."""
    tree = home.tree
    if any(tree.named(word, code) for word in _CHILD_LISTS):
        return True
    walks = (walk for word in _DESCENDANT_LISTS for walk in tree.calls_named(word, code))
    applied = (home.calls.targets(call.args[0].value) for call in tree.calls_named("apply", code) if call.args)
    visitors = [*map(tree.statement_of, walks), *(callee.function for callees in applied for callee in callees.all)]
    return not all(
        any(home.file_of(visitor).tree.named(word, visitor) for word in _PICKS_BY_TYPE) for visitor in visitors
    )


def _is_identity(function: cst.Lambda) -> bool:
    parameters = nodes.parameters(function)
    if len(parameters) != 1 or parameters != nodes.positional_parameters(function) or parameters[0].default:
        return False
    return nodes.dotted(function.body) == parameters[0].name.value
