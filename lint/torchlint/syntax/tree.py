"""A file's tree, with the ways to move around it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

import libcst as cst

from torchlint.source.depth import check_depth
from torchlint.source.outline import Outline
from torchlint.source.sections import Sections
from torchlint.source.text import Span
from torchlint.syntax.children import children
from torchlint.syntax.parsing import is_valid_here
from torchlint.syntax.regions import Links, Region, Skeleton

N = TypeVar("N", bound=cst.CSTNode)

_BODIES = (cst.FunctionDef, cst.ClassDef, cst.Lambda)


class SyntaxTree:
    """Raises `SourceError` for code that can't be parsed. Use it on a deep stack: see `engine.stack`."""

    def __init__(self, text: str, *, lazy: bool = True) -> None:
        self.source = Outline(text)
        check_depth(self.source)
        self.sections = Sections(self.source)
        self._links = Links()
        self._parents = self._links.parents
        self.valid_here = is_valid_here(self.source)
        """Whether the running Python accepts it. If not, only parsing all of it tells new syntax from broken code."""
        self._lazy = lazy and self.valid_here
        if not self._lazy:
            _ = self._skeleton

    @cached_property
    def _skeleton(self) -> Skeleton:
        if self._lazy:
            return Skeleton(self.sections.whole, self.sections.skeleton, self.sections.parts, self._links)
        return Skeleton(self.sections.whole, self.source.lines, (), self._links)

    @property
    def module(self) -> cst.Module:
        return self._skeleton.root

    @property
    def regions(self) -> list[Region]:
        return [self._skeleton, *self._skeleton.parts]

    @cached_property
    def _parts_by_word(self) -> dict[str, list[Region]]:
        by_word: dict[str, list[Region]] = defaultdict(list)
        for part in self._skeleton.parts:
            for word in part.section.words:
                by_word[word].append(part)
        return by_word

    def mentions(self, word: str) -> bool:
        """Whether the file's code, strings and comments aside, has this identifier or keyword."""
        return word in self.sections.whole.words

    def named(self, identifier: str) -> list[cst.Name]:
        """Every `Name` spelled so: variables, attributes, keywords and definitions."""
        regions = (self._skeleton, *self._parts_by_word.get(identifier, ()))
        return [name for region in regions for name in region.names.get(identifier, ())]

    def attributes_named(self, identifier: str) -> list[cst.Attribute]:
        """Every `anything.identifier`."""
        regions = (self._skeleton, *self._parts_by_word.get(identifier, ()))
        return [node for region in regions for node in self.attributes_in(region, identifier)]

    def attributes_of_others(self, identifier: str) -> list[cst.Attribute]:
        """Like `attributes_named`, without `self.identifier`. That leaves far less to parse."""
        parts = (part for part in self._parts_by_word.get(identifier, ()) if identifier in part.section.attributes)
        found = (node for region in (self._skeleton, *parts) for node in self.attributes_in(region, identifier))
        return [node for node in found if not (isinstance(node.value, cst.Name) and node.value.value == "self")]

    def attributes_in(self, region: Region, identifier: str) -> list[cst.Attribute]:
        parents = ((name, self.parent(name)) for name in region.names.get(identifier, ()))
        return [parent for name, parent in parents if isinstance(parent, cst.Attribute) and parent.attr is name]

    def nodes_near(self, word: str, node_type: type[N]) -> list[N]:
        """The nodes of a type, at least those that have `word` in them. Parses no more than that needs."""
        regions = (self._skeleton, *self._parts_by_word.get(word, ())) if self.mentions(word) else ()
        return [node for region in regions for node in region.nodes.get(node_type, ()) if isinstance(node, node_type)]

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._parents.get(id(node))

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """From the parent outwards."""
        current = self._parents.get(id(node))
        while current is not None:
            yield current
            current = self._parents.get(id(current))

    def lineage(self, node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
        """Each `(child, parent)` link from `node` outwards."""
        for parent in self.ancestors(node):
            yield node, parent
            node = parent

    def enclosing(self, node: cst.CSTNode, node_type: type[N]) -> N | None:
        return next((outer for outer in self.ancestors(node) if isinstance(outer, node_type)), None)

    def is_inside(self, node: cst.CSTNode, outer: cst.CSTNode) -> bool:
        """Whether `node` is `outer` or a part of it."""
        return node is outer or any(ancestor is outer for ancestor in self.ancestors(node))

    def statement_of(self, node: cst.CSTNode) -> cst.BaseSmallStatement | cst.BaseCompoundStatement:
        """The innermost statement that is or holds `node`."""
        statement: cst.CSTNode = node
        while not isinstance(statement, cst.BaseSmallStatement | cst.BaseCompoundStatement):
            statement = self._parents[id(statement)]
        return statement

    def walk(self, node: cst.CSTNode, node_type: type[N], *, nested: bool = True) -> Iterator[N]:
        """`node` and its descendants of a type. Without `nested`, inner functions and classes are not entered."""
        pending = [node]
        while pending:
            current = pending.pop()
            if isinstance(current, node_type):
                yield current
            if type(current) is not cst.Name and (nested or current is node or not isinstance(current, _BODIES)):
                pending += reversed(children(current))

    def region_of(self, node: cst.CSTNode) -> Region:
        while id(node) not in self._links.regions:
            node = self._parents[id(node)]
        return self._links.regions[id(node)]

    def span(self, node: cst.CSTNode) -> Span:
        """Where `node` is, without its own parentheses, trailing comma or decorators."""
        return self.region_of(node).spans.inner.get(id(node)) or self.outer_span(node)

    def outer_span(self, node: cst.CSTNode) -> Span:
        """Where `node` is, with its own parentheses, trailing comma and decorators."""
        return self.region_of(node).spans.outer.get(id(node), Span(0, 0))

    def text(self, node: cst.CSTNode) -> str:
        return self.source.slice(self.span(node))

    def outer_text(self, node: cst.CSTNode) -> str:
        return self.source.slice(self.outer_span(node))

    def masked(self, node: cst.CSTNode) -> str:
        """The masked code of a node, with its decorators. For an outermost function this parses nothing."""
        region = self.region_of(node)
        return region.section.code if region.root is node else self.source.code[slice(*self.outer_span(node))]

    def precedes(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        return self.span(first).start < self.span(second).start
