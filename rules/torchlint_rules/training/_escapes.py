"""Escape analysis for training code: which objects a call hands to code that can't be seen.

    model.eval()
    library.validate(model)    # the model *escapes*: this may well call `model.train()`

A rule that claims that something never happens to an object must first ask whether it escapes. This is a may analysis.
The project's own helpers, in any file, are seen, and torch and the standard containers are trusted.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge.training import BYSTANDERS, MODULE_METHODS
from torchlint.semantic.dataflow.search import Place
from torchlint.semantic.index.scopes import BindingKind
from torchlint.semantic.infer.values import Container
from torchlint.semantic.resolve.functions import is_super
from torchlint.semantic.summaries.effects import Effect
from torchlint.syntax import nodes
from torchlint_rules.training._actions import Actions
from torchlint_rules.training._objects import Objects, beside

_TRUSTED_PACKAGES = ("torch.", "builtins.", "copy.", "itertools.", "logging.", "tqdm.", "wandb.")
_ANYTHING = "anything"
_SELF = "self"


class Escapes:
    """What escapes in some effects, indexed by object so that each question is cheap."""

    def __init__(self, model: SemanticModel, effects: Iterable[Effect]) -> None:
        self._model = model
        self._objects = model.analysis(Objects)
        self._effects: dict[Hashable, list[Effect]] = defaultdict(list)
        actions = model.analysis(Actions)
        for effect in effects:
            if not effect.is_entered and not actions.of(effect.call):
                for identity in set(self._handed_over(effect)):
                    self._effects[identity].append(effect)

    def of(self, place: Place) -> list[Effect]:
        """The calls in which an object, or one that holds it, escapes. A callback may be a closure over it."""
        return [*self._effects.get(_ANYTHING, ()), *self.given(place)]

    def given(self, place: Place) -> list[Effect]:
        """The same without the callbacks."""
        aliases = self._objects.referent(place).aliases
        own = [_SELF] if any(self._is_part_of_self(alias.node) for alias in aliases) else []
        identities = (*own, *self._objects.with_owners(place))
        return [effect for identity in identities for effect in self._effects.get(identity, ())]

    def _handed_over(self, effect: Effect) -> Iterator[Hashable]:
        call, home = effect.call, self._model.file_of(effect.call)
        if (home.names.qualified(call.func) or "").startswith(_TRUSTED_PACKAGES):
            return
        if nodes.last_name(call.func) in BYSTANDERS:
            return
        callee = Place(call.func, frame=effect.frame)
        is_library = not home.calls.callees(call).all
        for argument in call.args:
            if not (is_library and home.flow.goes_on(argument.value)):
                yield from self._reachable_from(beside(callee, argument.value))
        if self._is_callback(callee, call):
            yield _ANYTHING
        elif isinstance(call.func, cst.Attribute) and self._runs_unseen_method(callee, call.func):
            yield from self._reachable_from(beside(callee, call.func.value))

    def _reachable_from(self, place: Place) -> Iterator[Hashable]:
        yield from self._objects.with_contents(place)
        # Value flow doesn't tie a base's `self` to that of the method which calls `super()`.
        callees = (frame.call.func for frame in place.frame.chain()) if place.frame else ()
        is_inherited = any(isinstance(callee, cst.Attribute) and is_super(callee.value) for callee in callees)
        if is_super(place.node) or (is_inherited and self._model.file_of(place.node).classes.class_of_self(place.node)):
            yield _SELF

    def _runs_unseen_method(self, callee: Place, method: cst.Attribute) -> bool:
        classes = self._model.file_of(method).classes
        if own := classes.own_attribute(method):
            cls, name = own
            is_layer = name in MODULE_METHODS or self._objects.is_used_as_module(callee)
            return not is_layer and (cls.defines(name) or (cls.has_unknown_base and not classes.stores(*own)))
        if method.attr.value in MODULE_METHODS or not _is_for_effect(self._model.file_of(method), method):
            return False
        receiver = self._model.value_at(beside(callee, method.value))
        return not (receiver.is_tensor() or receiver.every(Container) or self._objects.is_used_as_module(callee))

    def _is_callback(self, callee: Place, call: cst.Call) -> bool:
        """Something that the caller passes in, and that is called for its effect, may be a closure over anything."""
        home = self._model.file_of(call)
        binding = home.variables.only_binding(callee.node)
        if binding is None or binding.kind not in (BindingKind.PARAMETER, BindingKind.ITERATION):
            return False
        if not _is_for_effect(home, call.func) or self._objects.is_used_as_module(callee):
            return False
        sources = self._objects.referent(callee).sources
        return any(source.frame is None and self._model.tree.has(source.node) for source in sources)

    def _is_part_of_self(self, node: cst.BaseExpression) -> bool:
        root = nodes.root_name(node)
        return root is not None and self._model.file_of(root).classes.class_of_self(root) is not None


def _is_for_effect(home: SemanticModel, callee: cst.BaseExpression) -> bool:
    call = home.tree.call_of(callee)
    return call is not None and isinstance(home.tree.parent(call), cst.Expr)
