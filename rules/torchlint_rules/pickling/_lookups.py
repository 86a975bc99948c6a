"""A dry run of `__getattr__`, for a name that the instance doesn't have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import libcst as cst

from torchlint.knowledge import pickling
from torchlint.semantic.resolve.classes import Class
from torchlint_rules.pickling._dry_run import (
    DryRun,
    Frame,
    Named,
    Opaque,
    Raised,
    Routine,
    Table,
    Unsure,
    is_constant,
)
from torchlint_rules.pickling._instances import Layout

_MOST_PATHS = 32
_MOST_NESTED_LOOKUPS = 6
_RAW_LOOKUPS = (pickling.GETATTRIBUTE, pickling.GETATTR)
_ALWAYS_THERE = ("__dict__", "__class__")


class Part(Enum):
    """The instance, and what can be reached from it."""

    SELF = auto()
    CLASS = auto()
    INSTANCE_DICT = auto()
    STORE = auto()
    """Something that it holds. That has every name and key but the one asked for."""
    FILLING_STORE = auto()
    CUSTOM_STORE = auto()
    """One whose class decides what a missing key does."""


_STORES = (Part.STORE, Part.FILLING_STORE, Part.CUSTOM_STORE)


@dataclass(frozen=True)
class _Super:
    """The instance, seen past the class `after`. Without one, as a builtin base class sees it."""

    after: Class | None = None


@dataclass(frozen=True)
class Question:
    name: str
    is_blank: bool = False
    """Whether the instance is being rebuilt, and has no attributes yet."""


@dataclass(frozen=True)
class Patch:
    """A change to `__getattr__`, to be tried out."""

    refused: tuple[str, ...] = ()
    """The names that raise AttributeError at once."""
    translated: tuple[cst.CSTNode | None, ...] = ()
    """The statements whose KeyError becomes AttributeError. None stands for a `__getattr__` that is no `def`."""


@dataclass
class Outcome:
    error: Raised | None = None
    answer: object = Opaque.UNKNOWN
    first_read: str | None = None
    """The attribute of the instance that was read before anything else of its state."""
    is_proxied: bool = False
    """Whether the name was looked for in a dict or another object."""
    is_forwarded: bool = False
    """Whether it was looked for among another object's attributes."""
    is_inherited: bool = False
    """Whether the error came out of a base's own `__getattr__`."""

    def raises(self, kind: type[BaseException]) -> bool:
        return self.error is not None and self.error.is_a(kind) and not self.error.is_a(AttributeError)


def outcomes(layout: Layout, question: Question, patch: Patch) -> list[Outcome]:
    """How each path through `__getattr__` ends."""
    found: list[Outcome] = []
    choices: list[bool] = []
    while len(found) < _MOST_PATHS:
        found.append(_Lookup(layout, question, patch, choices).run())
        while choices and not choices[-1]:
            choices.pop()
        if not choices:
            return found
        choices[-1] = False
    return [*found, Outcome()]


class _Lookup(DryRun):
    def __init__(self, layout: Layout, question: Question, patch: Patch, choices: list[bool]) -> None:
        super().__init__(choices)
        self._layout, self._cls = layout, layout.cls
        self._question = question
        self._patch = patch
        self._asking: list[str] = []
        self._present: set[object] = set()
        """The names that this path has stored, or has found somewhere unknown."""
        self._has_read = False
        self._outcome = Outcome()
        self._frame = Frame(layout.model, layout.cls)

    def run(self) -> Outcome:
        try:
            self._outcome.answer = self._fall_back(self._question.name)
        except Raised as error:
            self._outcome.error = self.escaping(error)
        except Unsure:
            pass
        return self._outcome

    def escaping(self, error: Raised) -> Raised:
        return Raised(AttributeError) if error.is_a(KeyError) and error.statement in self._patch.translated else error

    def attribute(self, owner: object, name: str) -> object:
        if owner is Part.SELF and self._layout.intercepts_every_name:
            return self._fall_back(name)
        if owner is Part.SELF:
            return self._unless(AttributeError, lambda: self._own(name), lambda: self._fall_back(name))
        if owner is Part.CLASS or (isinstance(owner, Named) and owner.qualified == self._cls.name):
            return self._on_class(name)
        if isinstance(owner, _Super):
            return self._own(name)
        if self._is_asked(name):
            self._outcome.is_proxied = self._outcome.is_forwarded = True
            raise Raised(AttributeError)
        if isinstance(owner, Named):
            return Named(f"{owner.qualified}.{name}")
        return Part.STORE if owner in _STORES else Opaque.UNKNOWN

    def item(self, owner: object, key: object) -> object:
        if owner is Part.SELF or isinstance(owner, _Super):
            return self.call_method(owner, "__getitem__", [key], self._frame)
        if owner is None:
            raise Raised(TypeError)
        if self._has_key(owner, key) is not False:
            return Part.STORE if owner in (*_STORES, Part.INSTANCE_DICT) and is_constant(key) else Opaque.UNKNOWN
        if owner is Part.CUSTOM_STORE:
            raise Unsure
        if owner is Part.FILLING_STORE:
            return Opaque.OBJECT
        raise Raised(KeyError)

    def contains(self, owner: object, key: object) -> object:
        if owner is Part.SELF:
            return self.call_method(owner, "__contains__", [key], self._frame)
        if owner is None:
            raise Raised(TypeError)
        if isinstance(owner, Part | Table):
            return self._has_key(owner, key)
        # A list that can't be read may well be one of names to refuse.
        is_there = self.is_true(Opaque.UNKNOWN)
        if is_there:
            self._present.add(key)
        return is_there

    def elements(self, iterable: object) -> Sequence[object]:
        return [Part.STORE] if iterable in _STORES else [Opaque.UNKNOWN] * self.is_true(Opaque.UNKNOWN)

    def store(self, target: cst.Attribute | cst.Subscript, owner: object, frame: Frame) -> None:
        if isinstance(target, cst.Attribute):
            if owner is Part.SELF:
                self._present.add(target.attr.value)
        elif isinstance(index := target.slice[0].slice, cst.Index):
            self._present.add(self.evaluate(index.value, frame))

    def call_method(self, owner: object, name: str, arguments: list[object], frame: Frame) -> object:
        if owner is Part.SELF or isinstance(owner, _Super):
            return self._call_own(owner, name, arguments)
        if isinstance(owner, Named):
            return self.call_named(f"{owner.qualified}.{name}", arguments, frame)
        match name, arguments:
            case "__getitem__", [key]:
                return self.item(owner, key)
            case "__contains__", [key]:
                return self.contains(owner, key)
            case "__getattr__" | "__getattribute__", [str(key)]:
                return self.attribute(owner, key)
            case "get" | "pop" | "setdefault", [key, *default] if self._has_key(owner, key) is False:
                if owner is None:
                    raise Raised(AttributeError)
                if name == "pop" and not default:
                    raise Raised(KeyError)
                return default[0] if default else None
            case "keys", []:
                return owner
        is_part = owner in (*_STORES, Part.INSTANCE_DICT) and is_constant(tuple(arguments))
        return Part.STORE if is_part and not any(map(self._is_asked, arguments)) else Opaque.UNKNOWN

    def call_named(self, qualified: str, arguments: list[object], frame: Frame) -> object:
        match qualified.removeprefix("builtins."), arguments:
            case "getattr", [owner, name]:
                return self._computed_attribute(owner, name)
            case "getattr", [owner, name, default]:
                return self._unless(AttributeError, lambda: self._computed_attribute(owner, name), lambda: default)
            case "hasattr", [owner, name]:
                found = self._unless(AttributeError, lambda: (self._computed_attribute(owner, name),), tuple)
                return bool(found) and ((owner is Part.SELF and isinstance(name, str)) or Opaque.UNKNOWN)
            case "super", _:
                return _Super(frame.owner)
            case "type", [Part.SELF]:
                return Part.CLASS
            case "vars", [Part.SELF]:
                return Part.INSTANCE_DICT
            case "vars" | "dir" | "dict" | "set" | "frozenset" | "list" | "tuple", [value] if value is not Part.SELF:
                return value
            case "isinstance", [str(), Named("builtins.str")]:
                return True
            case "isinstance", [None, _]:
                return False
            case "type", [None]:
                return Named("builtins.NoneType")
            case "operator.getitem", [owner, key]:
                return self.item(owner, key)
            case "len", [str(text)]:
                return len(text)
            case "str", [str(text)]:
                return text
            case "object", []:
                return Opaque.OBJECT
            case "setattr" | "object.__setattr__", [Part.SELF, name, _]:
                self._present.add(name)
            case _, [Part.SELF, *rest] if base := self._base_named(qualified.rpartition(".")[0]):
                view = _Super() if base.is_outside else _Super(Class("", bases=[base]))
                return self._call_own(view, qualified.rpartition(".")[2], rest)
        return Opaque.UNKNOWN

    def _fall_back(self, name: str) -> object:
        """What `__getattr__` makes of a name."""
        if name in self._patch.refused:
            raise Raised(AttributeError)
        if name in self._asking or len(self._asking) > _MOST_NESTED_LOOKUPS:
            raise Raised(RecursionError)
        method = pickling.GETATTRIBUTE if self._layout.intercepts_every_name else pickling.GETATTR
        self._asking.append(name)
        try:
            return self._call_own(Part.SELF, method, [name])
        finally:
            self._asking.pop()

    def _computed_attribute(self, owner: object, name: object) -> object:
        if not isinstance(name, str):
            return Opaque.UNKNOWN
        if owner is Part.SELF and self._is_asked(name) and not self._cls.defines(name):
            return self._fall_back(name)
        return self.attribute(owner, name)

    def _own(self, name: str) -> object:
        """The attribute, as `object.__getattribute__` finds it."""
        if name in _ALWAYS_THERE:
            return Part.INSTANCE_DICT if name == "__dict__" else Part.CLASS
        owner = self._cls.owner_of(name)
        if member := self._layout.member(owner, name):
            model, binding = member
            value = self.value_of(model, binding, owner)
            if isinstance(value, Routine):
                is_property = isinstance(value.function, cst.FunctionDef) and model.classes.is_property(value.function)
                return self.call(value, [Part.SELF], self._frame) if is_property else Opaque.OBJECT
            if self._question.is_blank or not (value is None or any(self._layout.stored_values(name))):
                return value
        self._note_read(name)
        if not self._has_key(Part.INSTANCE_DICT, name):
            raise Raised(AttributeError)
        return self._store_called(name)

    def _on_class(self, name: str) -> object:
        owner = self._cls.owner_of(name)
        if member := self._layout.member(owner, name):
            return self.value_of(*member, owner)
        if self._is_asked(name):
            raise Raised(AttributeError)
        return Opaque.UNKNOWN

    def _store_called(self, name: str) -> Part:
        for model, value in self._layout.stored_values(name):
            cls = model.classes.resolve(value.func) if isinstance(value, cst.Call) else None
            if cls and cls.defines("__getitem__", "__missing__"):
                return Part.CUSTOM_STORE
            if cls and not cls.outside_bases.isdisjoint(pickling.FILLING_DICTS):
                return Part.FILLING_STORE
        return Part.STORE

    def _call_own(self, view: object, name: str, arguments: list[object]) -> object:
        if isinstance(view, _Super):
            owner = view.after.inherited_owner_of(name) if view.after else None
        else:
            owner = self._cls.owner_of(name)
        member = self._layout.member(owner, name)
        if member is None:
            return self._call_inherited(view, name, arguments)
        model, binding = member
        callee = self.value_of(model, binding, owner)
        if isinstance(callee, Routine) and isinstance(callee.function, cst.FunctionDef):
            if model.classes.is_property(callee.function):
                return self.call(self.attribute(Part.SELF, name), arguments, self._frame)
            is_static = model.classes.has_decorator(callee.function, "builtins.staticmethod")
            callee = replace(callee, bound=() if is_static else (Part.SELF,))
        else:
            arguments = [Part.SELF, *arguments]
        try:
            return self.call(callee, arguments, self._frame)
        except Raised as error:
            self._outcome.is_inherited |= view is not Part.SELF and name == "__getattr__" and error.is_a(KeyError)
            raise

    def _call_inherited(self, view: object, name: str, arguments: list[object]) -> object:
        """A method that none of the project's classes defines."""
        match name, arguments:
            case _, [str(key)] if name in _RAW_LOOKUPS:
                if self._layout.intercepts_every_name and self._is_asked(key) and key not in _ALWAYS_THERE:
                    raise Raised(AttributeError)
                if not self._layout.intercepts_every_name:
                    self._note_read(None)
                return self._own(key)
            case "__setattr__", [key, _]:
                self._present.add(key)
                return None
            case "__getitem__", [key] if self._cls.defines("__missing__") and self._is_asked(key):
                self._has_key(self._items(), key)
                return self._call_own(Part.SELF, "__missing__", [key])
            case _ if self._layout.derives_from({*pickling.DICTS, *pickling.DICT_WRAPPERS}) and hasattr(dict, name):
                return self.call_method(self._items(), name, arguments, self._frame)
            case "get", [key, *default] if self._cls.defines("__getitem__") and not self._cls.has_unknown_base:
                return self._unless(KeyError, lambda: self.item(Part.SELF, key), lambda: next(iter(default), None))
            case "__contains__", [key] if self._cls.defines("__getitem__") and not self._cls.has_unknown_base:
                return bool(self._unless(KeyError, lambda: (self.item(Part.SELF, key),), tuple))
        # Only a class with no outside base is known to lack it, and then it is a callable on the instance.
        if view is Part.SELF and self._cls.outside_bases <= {"builtins.object"} and not name.startswith("__"):
            self.attribute(Part.SELF, name)
        return Opaque.UNKNOWN

    def _items(self) -> object:
        """Where a dict subclass keeps its items."""
        for base, store in pickling.DICT_WRAPPERS.items():
            if base in self._cls.outside_bases:
                return self.attribute(Part.SELF, store)
        self._note_read(None)
        if self._layout.derives_from(pickling.FILLING_DICTS):
            return Part.FILLING_STORE
        return Table(()) if self._question.is_blank else Part.STORE

    def _has_key(self, owner: object, key: object) -> object:
        if not isinstance(key, str):
            return Opaque.UNKNOWN
        if key in self._present:
            return True
        is_asked = self._is_asked(key)
        self._outcome.is_proxied |= is_asked
        if isinstance(owner, Table):
            return key in owner.keys or (... in owner.keys and not is_asked and Opaque.UNKNOWN)
        if owner is Part.INSTANCE_DICT:
            self._note_read(None)
            return not is_asked and (not self._question.is_blank or self._layout.is_set_by_new(key))
        return not is_asked and Opaque.UNKNOWN

    def _is_asked(self, name: object) -> bool:
        """Whether it is the name in question, or was made from it."""
        return isinstance(name, str) and self._question.name.strip("_").lower() in name.lower()

    def _note_read(self, attribute: str | None) -> None:
        if not self._has_read:
            self._has_read, self._outcome.first_read = True, attribute

    def _base_named(self, qualified: str) -> Class | None:
        if qualified in ("builtins.object", "builtins.dict"):
            return Class(qualified)
        return next((base for base in self._cls.mro if base.name == qualified), None)

    @staticmethod
    def _unless(kind: type[BaseException], attempt: Callable[[], object], otherwise: Callable[[], object]) -> object:
        try:
            return attempt()
        except Raised as error:
            if not error.is_a(kind):
                raise
        return otherwise()
