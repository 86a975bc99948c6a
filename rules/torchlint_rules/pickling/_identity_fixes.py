"""The fix that puts `nn.Identity()` in the place of `lambda x: x`."""

import libcst as cst

from torchlint.edits.editor import Editor
from torchlint.findings import Edit, Fix
from torchlint.knowledge import layers
from torchlint.knowledge.tables import names
from torchlint.semantic.index.cfg import CfgNode
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Primitive
from torchlint.semantic.model import SemanticModel
from torchlint.syntax import nodes
from torchlint.syntax.call_site import CallSite
from torchlint_rules.pickling._keeping import fate_of

_CHILD_LISTS = ("children", "named_children", "_modules")
_DESCENDANT_LISTS = ("modules", "named_modules")
_PICKS_BY_TYPE = ("isinstance", "hasattr", "type", "__class__")
_INSPECTORS = names("isinstance type hasattr getattr", "builtins.") | names("isfunction signature", "inspect.")


class IdentityFixes:
    def __init__(self, model: SemanticModel) -> None:
        edit = model.analysis(Editor)
        self._model = model
        self._tree = model.tree
        self._edit = edit
        self._imports = edit.imports

    def for_lambda(self, function: cst.Lambda) -> Fix | None:
        if not _is_identity(function) or self._edit.has_comment(function) or not self._can_be_a_child(function):
            return None
        identity = self._imports.spell("torch.nn.Identity", function)
        if identity is None:
            return None
        make = Fix.unsafe if self._walks_over_children() or self._is_inspected(function) else Fix.safe
        # A call needs no parentheses, unless they hold it on a line of its own.
        is_tight = self._tree.outer_text(function) == f"({self._tree.text(function)})"
        outer, text = self._tree.outer_span(function), self._tree.source.text
        is_spaced = not (text[outer.start - 1].isalpha() or text[outer.end : outer.end + 1].isalpha())
        span = outer if is_tight and is_spaced else self._tree.span(function)
        return make(f"Use `{identity.text}()`", Edit(span, f"{identity.text}()"), *identity.edits)

    def _walks_over_children(self) -> bool:
        """A walk over all descendants that picks them by type passes a new one by."""
        walks = (use for word in _DESCENDANT_LISTS for use in self._tree.attributes_named(word))
        visitors: list[cst.CSTNode] = [self._tree.statement_of(walk) for walk in walks if self._tree.call_of(walk)]
        applications = filter(None, map(self._tree.call_of, self._tree.attributes_named("apply")))
        applied = (self._model.calls.local_target(call.args[0].value) for call in applications if call.args)
        visitors += (callee.function for callee in applied if callee)
        is_blind = not all(any(self._tree.named(word, visitor) for word in _PICKS_BY_TYPE) for visitor in visitors)
        return is_blind or any(map(self._tree.mentions, _CHILD_LISTS))

    def _is_inspected(self, function: cst.Lambda) -> bool:
        return any(
            isinstance(self._tree.parent(place), cst.Attribute)
            or self._model.call_to(self._tree.call_given(place), _INSPECTORS)
            for place in fate_of(self._model, function).places
        )

    def _can_be_a_child(self, function: cst.Lambda) -> bool:
        """`nn.Module` treats an attribute that holds a module differently from any other."""
        classes = self._model.classes
        holder = next(
            each for each in self._tree.ancestors(function) if not isinstance(each, cst.IfExp | cst.BooleanOperation)
        )
        match holder:
            case cst.Assign(targets=[cst.AssignTarget(target=target)]) | cst.AnnAssign(target=target):
                own = classes.own_attribute(target)
            case _:
                return False
        if own is None or own[0].defines(own[1]) or not own[0].outside_bases.isdisjoint(layers.MODULE_CONTAINERS):
            return False
        on_others = [node for node in self._tree.attributes_named(own[1]) if nodes.dotted(node.value) != "self"]
        outside_stores = filter(None, map(self._model.scopes.binding_at, on_others))
        calls = [
            *fate_of(self._model, function).calls,
            *filter(None, map(self._tree.call_of, on_others)),
        ]
        return (
            self._model.cfg.is_dominated_by(target, self._initialises)
            and not any(argument.keyword for call in calls for argument in call.args)
            and all(self._may_follow_a_module(store, target) for store in (*classes.stores(*own), *outside_stores))
            and not any(self._is_set_by_name(word, own[1]) for word in self._tree.named("setattr"))
        )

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
        values = self._model.values.of_binding(store)
        return values.is_module or values.is_just(Primitive.NONE)


def _is_identity(function: cst.Lambda) -> bool:
    parameters = nodes.parameters(function)
    if len(parameters) != 1 or parameters != nodes.positional_parameters(function) or parameters[0].default:
        return False
    return nodes.dotted(function.body) == parameters[0].name.value
