"""How a class's `__getattr__` answers pickle, copy and `hasattr`, and the least change that repairs it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from torchlint.authoring import SemanticModel, selectors
from torchlint.knowledge import pickling
from torchlint.knowledge.pickling import Copy
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.infer.values import Container, Instance, Primitive, Value
from torchlint_rules.pickling._dry_run import Opaque
from torchlint_rules.pickling._instances import Layout
from torchlint_rules.pickling._lookups import Outcome, Part, Patch, Question, outcomes

PROXY_CLASSES = selectors.nodes_of(cst.ClassDef).when(
    lambda model: model.tree.mentions(pickling.GETATTR) or model.tree.mentions(pickling.GETATTRIBUTE)
)
_ANY_MISSING_NAME = Question("no_such_name")
_IMPORTERS = ("builtins.__import__", "importlib.import_module")
_MOST_TRANSLATIONS = 4


class Failure(NamedTuple):
    hook: str
    error: str | None
    """The name of the exception. None if `__getattr__` returns a default, which is then taken for the hook."""
    store: str | None
    """The attribute that it read first."""


@dataclass
class Proxy:
    """A class with a `__getattr__` of its own, or a `__getattribute__` that does the same job."""

    binding: Binding
    name: str
    """With its class: `Batch.__getattr__`."""
    layout: Layout

    @property
    def place(self) -> cst.CSTNode:
        """The method's name."""
        return self.binding.node.name if isinstance(self.binding.node, cst.FunctionDef) else self.binding.node

    @cached_property
    def failures(self) -> list[Failure]:
        """What goes wrong, on every path, when an instance is copied or pickled."""
        if self.layout.has_reducer or (self.layout.cls.defines(*pickling.STREAM_METHODS) and self._is_wrapper):
            return []
        if self._imports_lazily:
            return []
        # One that hands out another object's class hands out its way of being pickled too.
        if self.layout.intercepts_every_name and not self._finds(Question("__class__"), Part.CLASS):
            return []
        failures = []
        for question in self._questions():
            is_asked = question.name != pickling.SETSTATE or self.layout.has_state
            found = self._run(question) if is_asked else []
            if found and all(self._is_known_failure(question, outcome) for outcome in found):
                error = found[0].error.kinds[0].__name__ if found[0].error else None
                failures.append(Failure(question.name, error, found[0].first_read))
        return failures

    @property
    def _imports_lazily(self) -> bool:
        """Whether it stands for a module, which can't be pickled either."""
        model = self.layout.model
        own = list(model.tree.nodes(cst.Call, self.binding.node))
        helpers = filter(None, (model.calls.local_target(call.func) for call in own))
        calls = (*own, *(call for helper in helpers for call in model.tree.nodes(cst.Call, helper.function)))
        return any(model.call_to(call, _IMPORTERS) for call in calls)

    @property
    def leaks_key_error(self) -> bool:
        """Whether a missing name raises KeyError."""
        return all(outcome.raises(KeyError) and not outcome.is_inherited for outcome in self._run(_ANY_MISSING_NAME))

    @property
    def may_forward_deep_copies(self) -> bool:
        """Whether `deepcopy` may work through the wrapped object's hook, as for a tensor, and give that object."""
        if not self._is_wrapper or self.layout.has_hook(pickling.DEEPCOPY):
            return False
        ends = self._run(Question(pickling.DEEPCOPY))
        stores = {outcome.first_read or "" for outcome in ends if outcome.is_forwarded}
        return any(not self._holds_no_deep_copy_hook(store) for store in stores)

    @property
    def broken_copies(self) -> list[Copy]:
        """The ways of copying that fail on every Python."""
        hooks = {failure.hook for failure in self.failures}
        kinds = [Copy.PICKLE, Copy.BY_WORKERS, Copy.SHALLOW] if pickling.SETSTATE in hooks else []
        is_rebuilt = bool(kinds) and not self.layout.has_hook(pickling.DEEPCOPY) and not self.may_forward_deep_copies
        is_deep_broken = pickling.DEEPCOPY in hooks or is_rebuilt
        return [*kinds, Copy.DEEP] if is_deep_broken else kinds

    def remedy(self) -> Patch | None:
        """None if a missing name would still raise anything but AttributeError."""
        patch = self._translations(Patch())
        if all(outcome.raises(BaseException) for outcome in self._run(_ANY_MISSING_NAME, patch)):
            return None
        if self.layout.intercepts_every_name and not self._finds(Question("__dict__", True), Part.INSTANCE_DICT):
            return None
        hooks = tuple(
            hook for hook in pickling.INSTANCE_HOOKS if any(hook == asked.name for asked in self._questions())
        )
        store = self._refusable_store()
        # With only its store refused, a wrapper would hand out the wrapped object's hooks, and be copied as that.
        for refused in [store + hooks] if store and self._is_wrapper else [(), store, store + hooks]:
            candidate = self._translations(replace(patch, refused=refused))
            if not any(
                _fails(question, outcome)
                for question in self._questions()
                for outcome in self._run(question, candidate)
            ):
                return candidate
        return None

    @property
    def _is_wrapper(self) -> bool:
        return any(outcome.is_forwarded for outcome in self._run(_ANY_MISSING_NAME))

    def _holds_no_deep_copy_hook(self, store: str) -> bool:
        def lacks_hook(model: SemanticModel, value: Value) -> bool:
            if isinstance(value, Instance) and value.cls and not value.is_scripted:
                layout = Layout(model, value.cls)
                is_known = not value.cls.is_outside or value.creation is not None
                may_answer = layout.has_hook(pickling.DEEPCOPY) or value.cls.defines("__getattr__")
                return is_known and not may_answer and not layout.may_have_unseen_hooks
            return isinstance(value, Container) or value in (Primitive.NONE, Primitive.STRING, Primitive.NUMBER)

        stored = list(self.layout.stored_values(store))
        return bool(stored) and all(
            node is not None and all(lacks_hook(model, value) for value in model.values.of(node))
            for model, node in stored
        )

    def _questions(self) -> Iterator[Question]:
        is_blank = not self.layout.derives_from(pickling.REBUILT_BY_CONSTRUCTOR)
        for question in Question(pickling.DEEPCOPY), Question(pickling.SETSTATE, is_blank), Question(pickling.GETSTATE):
            # `object` has this hook from Python 3.11, so `__getattribute__` finds it, and must not refuse it.
            is_found = question.name == pickling.GETSTATE and self.layout.intercepts_every_name
            if not is_found and not self.layout.has_hook(question.name):
                yield question

    def _finds(self, question: Question, part: Part) -> bool:
        return all(outcome.answer is part for outcome in self._run(question))

    def _run(self, question: Question, patch: Patch | None = None) -> list[Outcome]:
        return outcomes(self.layout, question, patch or Patch())

    def _is_known_failure(self, question: Question, outcome: Outcome) -> bool:
        if not _fails(question, outcome) or outcome.is_inherited:
            return False
        if self.layout.may_have_unseen_hooks:
            return self._recurses_on_own_state(outcome) if question.is_blank else outcome.raises(KeyError)
        # An object that answers every name alike, such as a stub, is no proxy.
        return outcome.raises(RecursionError) or any(outcome.is_proxied for outcome in self._run(_ANY_MISSING_NAME))

    def _recurses_on_own_state(self, outcome: Outcome) -> bool:
        """Whatever a library's base has, it doesn't have the attribute that this class adds."""
        tree = self.layout.model.tree
        # A base that has a `__getattr__` to call is most often a module.
        has_inherited_lookup = bool(tree.calls_named("__getattr__", self.binding.node))
        return (
            outcome.raises(RecursionError)
            and any(self.layout.stored_values(outcome.first_read or ""))
            and not (has_inherited_lookup or self.layout.is_likely_to_have_unseen_hooks)
        )

    def _translations(self, patch: Patch) -> Patch:
        for _ in range(_MOST_TRANSLATIONS):
            ends = (
                outcome
                for question in (_ANY_MISSING_NAME, *self._questions())
                for outcome in self._run(question, patch)
            )
            leaks = [outcome.error.statement for outcome in ends if outcome.error and outcome.raises(KeyError)]
            if not leaks:
                break
            patch = replace(patch, translated=tuple(dict.fromkeys((*patch.translated, *leaks))))
        return patch

    def _refusable_store(self) -> tuple[str, ...]:
        """The attribute that a blank instance recurses on, if `__getattr__` could never have supplied it."""
        store = self._run(Question(pickling.SETSTATE, is_blank=True))[0].first_read
        if (
            store is None
            or "__" in store
            or self.layout.intercepts_every_name
            or self.layout.has_hook(pickling.SETSTATE)
        ):
            return ()
        again = self._run(Question(store, is_blank=True))
        return (
            (store,) if all(outcome.raises(RecursionError) and outcome.first_read == store for outcome in again) else ()
        )


def _fails(question: Question, outcome: Outcome) -> bool:
    if outcome.error:
        return outcome.raises(BaseException)
    # `deepcopy` alone takes None to mean that there is no hook.
    return outcome.answer is not Opaque.UNKNOWN and (outcome.answer is not None or question.name != pickling.DEEPCOPY)


class Proxies:
    def __init__(self, model: SemanticModel) -> None:
        self._model = model
        self._by_class: dict[int, Proxy | None] = {}

    def of(self, node: cst.ClassDef) -> Proxy | None:
        if id(node) not in self._by_class:
            self._by_class[id(node)] = self._find(node)
        return self._by_class[id(node)]

    def _find(self, node: cst.ClassDef) -> Proxy | None:
        cls = self._model.classes.of(node)
        layout = Layout(self._model, cls)
        method = pickling.GETATTRIBUTE if layout.intercepts_every_name else pickling.GETATTR
        bindings = self._model.scopes.inside(node).bindings.get(method)
        if not bindings or self._is_for_typing(bindings[-1]) or self._only_raises(bindings[-1]):
            return None
        if layout.derives_from(pickling.NEVER_COPIED):
            return None
        heirs = [] if layout.has_state else map(self._model.classes.of, self._model.tree.nodes(type(node)))
        # A mixin is judged by the classes that use it.
        layouts = [Layout(self._model, heir) for heir in heirs if heir is not cls and heir.owner_of(method) is cls]
        if not layouts or layout.derives_from(pickling.CONTAINERS):
            layouts.insert(0, layout)
        proxies = [Proxy(bindings[-1], f"{node.name.value}.{method}", judged) for judged in layouts]
        return next((proxy for proxy in proxies if proxy.failures), proxies[0])

    def _only_raises(self, binding: Binding) -> bool:
        """Whether it is a stand-in for something missing, which is meant to fail however it is used."""
        return isinstance(binding.node, cst.FunctionDef) and not self._model.calls.returns(binding.node)

    def _is_for_typing(self, binding: Binding) -> bool:
        conditions = self._model.guards.around(binding.node, early_exits=False)
        return any(
            condition.holds and self._model.names.refers_to(condition.test, "typing.TYPE_CHECKING")
            for condition in conditions
        )
