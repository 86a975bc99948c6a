"""What the instances of a class have and inherit, as far as pickling and copying go."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import accumulate

import libcst as cst

from torchlint.authoring import SemanticModel
from torchlint.knowledge import pickling
from torchlint.semantic.index.scopes import Binding
from torchlint.semantic.resolve.classes import Class
from torchlint.syntax import nodes

_PLAIN_STATE_CALLS = ("copy", "dict", "pop")


def is_within(qualified: str, packages: Collection[str]) -> bool:
    """Whether a name is one of these, or lies inside one."""
    return any(outer in packages for outer in accumulate(qualified.split("."), "{}.{}".format))


class Layout:
    def __init__(self, model: SemanticModel, cls: Class) -> None:
        self.model = model
        self.cls = cls

    @property
    def intercepts_every_name(self) -> bool:
        """Whether it is `__getattribute__` that answers for the names which an instance lacks."""
        return self.cls.defines(pickling.GETATTRIBUTE) and not (
            self.cls.defines(pickling.GETATTR) or self.cls.is_module
        )

    def derives_from(self, bases: Collection[str]) -> bool:
        return not self.cls.outside_bases.isdisjoint(bases)

    def member(self, owner: Class | None, name: str) -> tuple[SemanticModel, Binding] | None:
        """The class attribute that the body of `owner` leaves under `name`."""
        definition = self.model.class_source(owner) if owner else None
        if definition is None:
            return None
        model, node = definition
        bindings = model.scopes.inside(node).bindings.get(name)
        if not bindings:
            return None
        field = model.call_to(bindings[-1].assigned, pickling.FIELD_SPECIFIERS)
        if field and field.omits("default"):
            return None
        # A property's getter comes before its setter.
        getters = (b for b in bindings if isinstance(b.node, cst.FunctionDef) and model.classes.is_property(b.node))
        return model, next(getters, bindings[-1])

    def stored_values(self, name: str) -> Iterator[tuple[SemanticModel, cst.BaseExpression | None]]:
        """What the methods assign to `self.name`."""
        for model, node in self.model.class_sources(self.cls):
            yield from ((model, store.assigned) for store in model.classes.stores(model.classes.of(node), name))

    def has_hook(self, name: str) -> bool:
        """Whether the class has this hook of pickle's, so that `__getattr__` is not asked for it."""
        if self.cls.defines(name) or (self.cls.is_module and name in pickling.MODULE_HOOKS):
            return True
        is_exception = any(base.endswith(("Error", "Exception", "Warning")) for base in self.cls.outside_bases)
        if is_exception and name == pickling.SETSTATE:
            return True
        return any(name in pickling.INHERITED_HOOKS.get(base, ()) for base in self.cls.outside_bases)

    @property
    def has_reducer(self) -> bool:
        """Whether it says how it is rebuilt, itself or through `copyreg`."""
        registrations = (self.model.call_to(call, "copyreg.pickle") for call in self.model.tree.nodes(cst.Call))
        registered = (call.value("ob_type", 0) for call in registrations if call)
        return self.cls.defines(*pickling.REDUCERS) or any(
            named and self.model.classes.resolve(named) is self.cls for named in registered
        )

    def may_drop(self, attribute: str | None) -> bool:
        """Whether it may be pickled without the attribute. A `__getstate__` that just drops others keeps it."""
        if self.has_reducer:
            return True
        hooks = (self.member(owner, pickling.GETSTATE) for owner in self.cls.mro if pickling.GETSTATE in owner.members)
        return any(hook is None or attribute is None or not _keeps(hook[0], hook[1].node, attribute) for hook in hooks)

    def is_set_by_new(self, name: str) -> bool:
        """Whether even a blank instance has the attribute."""
        member = self.member(self.cls.owner_of("__new__"), "__new__")
        words = member[0].tree.walk(member[1].node, cst.CSTNode) if member else ()  # type: ignore[type-abstract]
        return any(name in (nodes.last_name(word), nodes.string_value(word)) for word in words)

    @cached_property
    def may_have_unseen_hooks(self) -> bool:
        """Whether a base or a decorator that can't be read may give it some."""
        return self.cls.has_unknown_base or self.is_likely_to_have_unseen_hooks

    @cached_property
    def is_likely_to_have_unseen_hooks(self) -> bool:
        """Few of the libraries' classes have any, apart from modules and those that are listed."""
        for base in self.cls.outside_bases:
            is_unlisted = base.startswith("torch.") and not base.startswith(pickling.KNOWN_TORCH_BASES)
            if not base or is_unlisted or is_within(base, pickling.HOOKED_BASES):
                return True
        return any(
            not self._is_plain_decorator(model, decorator.decorator)
            for model, node in self.model.class_sources(self.cls)
            for decorator in node.decorators
        )

    @cached_property
    def has_state(self) -> bool:
        """Whether an instance has attributes of its own. A mixin's, and a bare container's, don't."""
        if self.derives_from({*pickling.DICT_WRAPPERS, *pickling.DATA_HOLDERS}) or self.cls.defines(pickling.GETSTATE):
            return True
        if not self.derives_from(pickling.CONTAINERS):
            return self.cls.defines("__init__", "__slots__") or self._assigns_attributes()
        return not self.cls.defines("__setattr__") and self._assigns_attributes()

    def _assigns_attributes(self) -> bool:
        for model, node in self.model.class_sources(self.cls):
            if node.decorators and any(
                isinstance(statement, cst.AnnAssign) for statement in nodes.statements(node.body)
            ):
                return True
            for target in model.tree.walk(node, cst.Attribute):
                if model.classes.own_attribute(target) and not model.scopes.is_read(target):
                    return True
        return False

    @staticmethod
    def _is_plain_decorator(model: SemanticModel, decorator: cst.BaseExpression) -> bool:
        if call := model.call_to(decorator, pickling.PLAIN_CLASS_DECORATORS):
            # A frozen dataclass with slots gets state methods.
            return call.omits("slots") or call.omits("frozen")
        return model.names.qualified(decorator) in pickling.PLAIN_CLASS_DECORATORS


def _keeps(model: SemanticModel, getstate: cst.CSTNode, attribute: str) -> bool:
    """Whether it starts from the instance's dict, and has no way to get at the attribute."""
    tree = model.tree
    words = {*(name.value for name in tree.nodes(cst.Name, getstate))}
    words.update(nodes.string_value(text) or "" for text in tree.nodes(cst.SimpleString, getstate))
    takes_all = any(
        not isinstance(tree.parent(read), cst.Subscript) for read in tree.attributes_named("__dict__", getstate)
    )
    is_plain = all(nodes.last_name(call.func) in _PLAIN_STATE_CALLS for call in tree.nodes(cst.Call, getstate))
    has_loop = any(tree.nodes(loop, getstate) for loop in (cst.For, cst.CompFor, cst.While))
    return takes_all and is_plain and not has_loop and attribute not in words and not attribute.startswith("__")
