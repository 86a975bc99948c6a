"""A file's tree, with the ways to search it and move around it."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import libcst as cst

from torchlint.source.depth import check_depth
from torchlint.source.outline import Outline
from torchlint.source.text import Span
from torchlint.syntax import from_ast, parsing
from torchlint.syntax.children import subtypes
from torchlint.syntax.from_ast.reuse import Earlier
from torchlint.syntax.index import Index
from torchlint.syntax.internals import without_validation
from torchlint.syntax.nodes import last_name, string_value
from torchlint.syntax.observing import EVERYTHING, note_search, observed
from torchlint.syntax.spans import Spans

N = TypeVar("N", bound=cst.CSTNode)
T = TypeVar("T")

_STATEMENTS = subtypes(cst.BaseSmallStatement) | subtypes(cst.BaseCompoundStatement)
_UNPACKING = {cst.Element, cst.StarredElement, cst.Tuple, cst.List}
_ONLY_READING = {
    *(cst.BinaryOperation, cst.BooleanOperation, cst.UnaryOperation, cst.Comparison, cst.ComparisonTarget, cst.Index),
    *(cst.Assert, cst.If, cst.IfExp, cst.While, cst.Return, cst.FormattedStringExpression),
}
_BODIES = (cst.FunctionDef, cst.ClassDef, cst.Lambda)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A tree has no cycles, so looking for garbage among its nodes while they are made would only take time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class SyntaxTree:
    """Raises `SourceError` for code that can't be parsed. Use it on a deep stack: see `engine.stack`.

    Searches answer in source order, outer nodes first, from an index. `within` narrows one to a node and what is inside
    it. Whitespace, comments and punctuation have no parent and no span, and no search finds them.
    """

    def __init__(self, text: str, *, earlier: "SyntaxTree | None" = None, by_libcst: bool = False) -> None:
        """An `earlier` version of the file spares work, and `by_libcst` takes the slow way. The tree is the same."""
        source = self._source = Outline(text)
        check_depth(source)
        with _collector_paused(), observed():
            with without_validation():
                built = None if by_libcst else from_ast.build(source, earlier._reusable if earlier else None)
            self.module, landmarks = built or parsing.parse(source)
            self._reusable: Earlier | None = Earlier(text, *built) if built else None
            self._index: Index = Index(self.module, earlier._index if earlier and built else None)
        self._parents = self._index.parents
        self._numbers = self._index.numbers
        self.size = len(self._numbers)
        """How many nodes it has."""
        # These are asked millions of times, so they are the dicts' own methods.
        self.parent: Callable[[cst.CSTNode], cst.CSTNode | None] = self._parents.get
        self.has: Callable[[cst.CSTNode], bool] = self._numbers.__contains__
        """Whether a node belongs to this tree."""
        self.number: Callable[[cst.CSTNode], int] = self._numbers.__getitem__
        """A node's place in source order. What is not in the tree has the module's, which is 0."""
        self.narrow = self._index.narrow
        self.body_spans = landmarks.bodies
        """Empty if libcst's parser has built the tree."""
        self.is_observed = False
        """Whether its searches are noted: see `observing`."""
        self._spans = Spans(source, landmarks, self._parents)
        self._instances: dict[object, Sequence[Any]] = {}
        self._targets: dict[str, Sequence[cst.Attribute]] = {}
        self._derived: dict[object, Any] = {}

    @property
    def source(self) -> Outline:
        if self.is_observed:
            note_search(self, EVERYTHING)
        return self._source

    def is_of(self, text: str) -> bool:
        return self._source.text == text

    def derived(self, kind: Callable[["SyntaxTree"], T], *, shows_everything: bool = True) -> T:
        """The one instance of `kind` for this tree. It must depend on nothing else.

        One that notes for itself what it shows of the tree, or that only spares work, doesn't show everything.
        """
        if self.is_observed and shows_everything:
            note_search(self, EVERYTHING)
        made: T | None = self._derived.get(kind)
        if made is None:
            with observed():
                made = self._derived[kind] = kind(self)
        return made

    def forget_derived(self) -> None:
        """Breaks the cycles around the tree, so that counting references frees it. None of them may be used again."""
        for made in self._derived.values():
            getattr(made, "break_cycles", tuple)()
        self._derived.clear()

    def nodes(self, node_type: type[N], within: cst.CSTNode | None = None) -> Sequence[N]:
        """The instances of a type, which may be abstract."""
        if self.is_observed:
            note_search(self, "nodes", node_type, within)
        found = self._instances.get(node_type)
        if found is None:
            groups = [*filter(None, map(self._index.by_type.get, subtypes(node_type)))]
            found = groups[0] if len(groups) == 1 else self.in_order(chain.from_iterable(groups))
            self._instances[node_type] = found
        return self._index.narrow(found, within) if within else found

    def named(self, identifier: str, within: cst.CSTNode | None = None) -> Sequence[cst.Name]:
        """Every `Name` spelled so: variables, attributes, keywords and definitions."""
        if self.is_observed:
            note_search(self, "named", identifier, within)
        found = self._names.get(identifier, ())
        return self.narrow(found, within) if found and within else found

    def attributes_named(self, identifier: str, within: cst.CSTNode | None = None) -> Sequence[cst.Attribute]:
        """Every `anything.identifier`."""
        if self.is_observed:
            note_search(self, "attributes_named", identifier, within)
        found = self._attributes.get(identifier, ())
        return self.narrow(found, within) if found and within else found

    def calls_named(self, identifier: str, within: cst.CSTNode | None = None) -> Sequence[cst.Call]:
        """Every `identifier(...)` and `anything.identifier(...)`."""
        if self.is_observed:
            note_search(self, "calls_named", identifier, within)
        found = self._calls.get(identifier, ())
        return self.narrow(found, within) if found and within else found

    def targets_named(self, identifier: str, within: cst.CSTNode | None = None) -> Sequence[cst.Attribute]:
        """Every `anything.identifier` that `is_target`."""
        if self.is_observed:
            note_search(self, "targets_named", identifier, within)
        if (found := self._targets.get(identifier)) is None:
            found = self._targets[identifier] = list(filter(self.is_target, self._attributes.get(identifier, ())))
        return self.narrow(found, within) if found and within else found

    def handles_named(self, identifier: str, within: cst.CSTNode | None = None) -> Sequence[cst.Attribute]:
        """Every `anything.identifier` through which code may get to write.

        That is one which, with any attributes and subscripts after it, is a target, a callee, an argument or stored.
        """
        if self.is_observed:
            note_search(self, "handles_named", identifier, within)
        return list(filter(self._is_a_handle, self.narrow(self._attributes.get(identifier, ()), within)))

    def _is_a_handle(self, node: cst.CSTNode) -> bool:
        while type(outer := self._parents[node]) is cst.Attribute or type(outer) is cst.Subscript:
            node = outer
        return type(outer) not in _ONLY_READING

    def setters_named(self, identifier: str) -> Sequence[cst.Call]:
        """Every `setattr(anything, "identifier", anything)`."""
        if self.is_observed:
            note_search(self, "setters_named", identifier)
        calls = self._calls.get("setattr", ())
        return [call for call in calls if len(call.args) == 3 and string_value(call.args[1].value) == identifier]

    def strings_named(self, text: str) -> Sequence[cst.SimpleString]:
        """Every string that is `text`, alone or before a colon."""
        if self.is_observed:
            note_search(self, "strings_named", text)
        return self._strings.get(text, ())

    def calls(self, identifier: str) -> bool:
        """Whether `calls_named` would find any."""
        if self.is_observed:
            note_search(self, "calls", identifier)
        return identifier in self._calls

    def defines(self, identifier: str) -> bool:
        """Whether any function or method is named so."""
        if self.is_observed:
            note_search(self, "defines", identifier)
        return identifier in self._function_names

    def mentions(self, identifier: str) -> bool:
        """Whether any `Name` is spelled so."""
        if self.is_observed:
            note_search(self, "mentions", identifier)
        return identifier in self._names

    @property
    def identifiers(self) -> frozenset[str]:
        """The spellings of all its `Name` nodes."""
        if self.is_observed:
            note_search(self, EVERYTHING)
        return self._identifiers

    @cached_property
    def _identifiers(self) -> frozenset[str]:
        return frozenset(self._names)

    @cached_property
    def _names(self) -> dict[str, list[cst.Name]]:
        names = defaultdict(list)
        for name in self._index.by_type[cst.Name]:
            names[name.value].append(name)
        return names

    @cached_property
    def _function_names(self) -> set[str]:
        return {function.name.value for function in self._index.by_type[cst.FunctionDef]}

    @cached_property
    def _attributes(self) -> dict[str, list[cst.Attribute]]:
        attributes = defaultdict(list)
        for attribute in self._index.by_type[cst.Attribute]:
            attributes[attribute.attr.value].append(attribute)
        return attributes

    @cached_property
    def _calls(self) -> dict[str | None, list[cst.Call]]:
        calls = defaultdict(list)
        for call in self._index.by_type[cst.Call]:
            calls[last_name(call.func)].append(call)
        return calls

    @cached_property
    def _strings(self) -> dict[str, list[cst.SimpleString]]:
        strings = defaultdict(list)
        for string in self._index.by_type[cst.SimpleString]:
            quoted = string.value
            is_plain = quoted[0] == quoted[-1] != quoted[1]
            strings[(quoted[1:-1] if is_plain else string.raw_value).partition(":")[0]].append(string)
        return strings

    def walk(self, node: cst.CSTNode, node_type: type[N], *, nested: bool = True) -> Iterator[N]:
        """`node` and its descendants of a type. Without `nested`, inner functions and classes are not entered."""
        if nested:
            return iter(self.nodes(node_type, node))
        return self._walk_own_body(node, node_type)

    def _walk_own_body(self, node: cst.CSTNode, node_type: type[N]) -> Iterator[N]:
        inner = [body for kind in _BODIES for body in self.nodes(kind, node) if body is not node]
        if not inner:
            yield from self.nodes(node_type, node)
            return
        hidden_until = 0  # The nodes before this number lie in an inner body.
        found: set[cst.CSTNode] = {*self.nodes(node_type, node), *inner}
        for current in self.in_order(found):
            if self._numbers[current] >= hidden_until:
                if isinstance(current, node_type):
                    yield current
                if type(current) in _BODIES and current is not node:
                    hidden_until = self._index.end_of(self._numbers[current])

    def is_inside(self, node: cst.CSTNode, outer: cst.CSTNode) -> bool:
        """Whether `node` is `outer` or a part of it. False if either belongs to another tree."""
        first = self._numbers.get(outer)
        return first is not None and first <= self._numbers.get(node, -1) < self._index.end_of(first)

    def precedes(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        """Whether `first` comes earlier in source order. A node precedes its own parts."""
        return self._numbers[first] < self._numbers[second]

    def numbers_inside(self, node: cst.CSTNode) -> range:
        """The numbers of `node` and of all its parts."""
        if self.is_observed:
            note_search(self, EVERYTHING, within=node)
        first = self._numbers[node]
        return range(first, self._index.end_of(first))

    def in_order(self, nodes: Iterable[N]) -> list[N]:
        return sorted(nodes, key=self._numbers.__getitem__)

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """From the parent outwards."""
        current = self._parents.get(node)
        while current is not None:
            yield current
            current = self._parents.get(current)

    def lineage(self, node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
        """Each `(child, parent)` link from `node` outwards."""
        while (parent := self._parents.get(node)) is not None:
            yield node, parent
            node = parent

    def enclosing(self, node: cst.CSTNode, node_type: type[N]) -> N | None:
        wanted = subtypes(node_type)
        outer = self.parent(node)
        while outer is not None and type(outer) not in wanted:
            outer = self.parent(outer)
        return outer  # type: ignore[return-value]

    def whole_name(self, node: cst.BaseExpression) -> cst.BaseExpression:
        """`a.b.c`, for its `a`."""
        while type(outer := self.parent(node)) is cst.Attribute and outer.value is node:
            node = outer
        return node

    def call_given(self, node: cst.CSTNode) -> cst.Call | None:
        """The call of which `node` is an argument."""
        argument = self.parent(node)
        call = self.parent(argument) if type(argument) is cst.Arg else None
        return call if type(call) is cst.Call else None

    def call_of(self, node: cst.CSTNode) -> cst.Call | None:
        """The call of which `node` is the callee."""
        call = self.parent(node)
        return call if type(call) is cst.Call and call.func is node else None

    def method_call_on(self, node: cst.CSTNode) -> tuple[str, cst.Call] | None:
        """The name and the call, for `node.name(...)`."""
        method = self.parent(node)
        if type(method) is cst.Attribute and method.value is node and (call := self.call_of(method)):
            return method.attr.value, call
        return None

    def is_target(self, node: cst.CSTNode) -> bool:
        """Whether an assignment, a loop, `as` or `del` stores into it."""
        parent = self.parent(node)
        while parent and type(parent) in _UNPACKING:
            node, parent = parent, self.parent(parent)
        return type(parent) is cst.AsName or getattr(parent, "target", None) is node

    def statement_of(self, node: cst.CSTNode) -> cst.BaseSmallStatement | cst.BaseCompoundStatement:
        """The innermost statement that is or holds `node`."""
        while type(node) not in _STATEMENTS:
            node = self._parents[node]
        return node  # type: ignore[return-value]

    def span(self, node: cst.CSTNode) -> Span:
        """Where `node` is, without its own parentheses, trailing comma or decorators."""
        if self.is_observed:
            note_search(self, EVERYTHING)  # Any edit may move it.
        return self._spans.inner(node)

    def outer_span(self, node: cst.CSTNode) -> Span:
        """Where `node` is, with its own parentheses, trailing comma and decorators."""
        if self.is_observed:
            note_search(self, EVERYTHING)
        return self._spans.outer(node)

    def text(self, node: cst.CSTNode) -> str:
        if self.is_observed:
            note_search(self, EVERYTHING, within=node)
        return self._source.slice(self._spans.inner(node))

    def outer_text(self, node: cst.CSTNode) -> str:
        if self.is_observed:
            note_search(self, EVERYTHING, within=node)
        return self._source.slice(self._spans.outer(node))
