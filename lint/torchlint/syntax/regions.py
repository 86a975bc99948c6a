"""Parses a section of a file when something first looks inside it.

Parsing is most of the cost of linting, and no rule can fire in most functions. So the file's skeleton is parsed with a
placeholder for each section, and a placeholder fills itself in when one of its fields is read. Code that uses the tree
can't tell the difference.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import libcst as cst

from torchlint.source.outline import LogicalLine
from torchlint.source.sections import Section
from torchlint.syntax import validation
from torchlint.syntax.children import children
from torchlint.syntax.parsing import parse_lines
from torchlint.syntax.spans import SpanFinder

_MARKER = "_torchlint_section_"
# An operator is not among a node's children, but a fix may ask where it is.
_WITH_OPERATOR = frozenset(
    {cst.AugAssign, cst.BinaryOperation, cst.BooleanOperation, cst.ComparisonTarget, cst.UnaryOperation}
)


class Links:
    """Each parsed node's parent and each root's region, by the node's `id`: hashing a libcst node is slow."""

    def __init__(self) -> None:
        self.parents: dict[int, cst.CSTNode] = {}
        self.regions: dict[int, Region] = {}


class Region:
    """The nodes of one section."""

    root: cst.CSTNode

    def __init__(self, section: Section, links: Links) -> None:
        self.section = section
        self._links = links
        self._lost: list[LogicalLine] = []

    @cached_property
    def nodes(self) -> Mapping[type[cst.CSTNode], list[cst.CSTNode]]:
        """Its nodes by type, outer ones first."""
        self._parse()
        parents = self._links.parents
        by_type: dict[type[cst.CSTNode], list[cst.CSTNode]] = defaultdict(list)
        pending = [self.root]
        while pending:
            node = pending.pop()
            node_type = type(node)
            if node_type in _PLACEHOLDER_TYPES:
                if node is not self.root:
                    continue
                node_type = _PLACEHOLDER_TYPES[node_type]
            by_type[node_type].append(node)
            if node_type is not cst.Name:
                below = self._children(node)
                for child in below:
                    parents[id(child)] = node
                pending += reversed(below)
                if node_type in _WITH_OPERATOR:
                    parents[id(node.operator)] = node  # type: ignore[attr-defined]
        return dict(by_type)

    @cached_property
    def names(self) -> Mapping[str, list[cst.Name]]:
        by_value = defaultdict(list)
        for name in self.nodes.get(cst.Name, ()):
            assert isinstance(name, cst.Name)
            by_value[name.value].append(name)
        return dict(by_value)

    @cached_property
    def spans(self) -> SpanFinder:
        _ = self.nodes
        finder = SpanFinder(self.section.outline, self.section.span.start, self._lost)
        finder.before_codegen(self.root)
        self._print(finder)
        finder.after_codegen(self.root)
        return finder

    def _children(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        return children(node)

    def _parse(self) -> None:
        raise NotImplementedError

    def _print(self, finder: SpanFinder) -> None:
        raise NotImplementedError


class Skeleton(Region):
    """The module, with placeholders for `parts`."""

    root: cst.Module

    def __init__(self, whole: Section, lines: Sequence[LogicalLine], parts: Sequence[Section], links: Links) -> None:
        super().__init__(whole, links)
        self.parts = [Part(section, links) for section in parts]
        markers = {section.span.start: f"{_MARKER}{number}" for number, section in enumerate(parts)}
        self._marked = dict(zip(markers.values(), self.parts, strict=True))
        with validation.skipped() if parts else nullcontext():
            self.root, self._lost = parse_lines(whole.outline, lines, markers, margin=0)
        links.regions[id(self.root)] = self
        _ = self.nodes

    def _parse(self) -> None:
        pass

    def _children(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        if self._marked and (type(node) is cst.Module or type(node) is cst.IndentedBlock):
            object.__setattr__(node, "body", [self._unmarked(statement) for statement in node.body])
        return children(node)

    def _unmarked(self, statement: cst.BaseStatement) -> cst.CSTNode:
        match statement:
            case cst.SimpleStatementLine(body=[cst.Expr(value=cst.Name(value=marker))]) if marker in self._marked:
                part = self._marked[marker]
                if part.section.is_function:
                    return part.root
                object.__setattr__(statement, "body", [part.root])
        return statement

    def _print(self, finder: SpanFinder) -> None:
        for statement in self.root.body:
            statement._codegen(finder)


class Part(Region):
    """A function or a long assignment. Only its name is known until it is parsed."""

    def __init__(self, section: Section, links: Links) -> None:
        super().__init__(section, links)
        self.root = object.__new__(_Function if section.is_function else _Table)
        name = cst.Name(section.name)
        object.__setattr__(self.root, "part", self)
        if section.is_function:
            object.__setattr__(self.root, "name", name)
            links.parents[id(name)] = self.root
        else:
            target = cst.AssignTarget(name)
            object.__setattr__(self.root, "targets", [target])
            links.parents.update({id(name): target, id(target): self.root})
        links.regions[id(self.root)] = self

    def _parse(self) -> None:
        lines = self.section.lines
        with validation.skipped():  # Only a file that Python accepts is split into parts.
            module, self._lost = parse_lines(self.section.outline, lines, {}, margin=lines[0].indent)
        parsed: cst.CSTNode = module.body[0]
        if isinstance(self.root, cst.Assign):
            statement = cst.ensure_type(parsed, cst.SimpleStatementLine).body[0]
            parsed = statement if isinstance(statement, cst.Assign) else cst.Assign(self.root.targets, cst.Name("_"))
            object.__setattr__(self.root, "targets", [self.root.targets[0], *parsed.targets[1:]])
        for field in dataclasses.fields(parsed):
            if field.name not in ("name", "targets"):
                object.__setattr__(self.root, field.name, getattr(parsed, field.name))

    def _print(self, finder: SpanFinder) -> None:
        self.root._codegen_impl(finder)


class _Placeholder:
    __slots__ = ()
    part: Part

    def __getattr__(self, field: str) -> Any:
        """Python calls this only for a slot that is still empty."""
        _ = self.part.nodes
        return object.__getattribute__(self, field)

    def _codegen(self, state: Any, **_: Any) -> None:
        state.advance_to(self.part.section.span.end)


class _Function(_Placeholder, cst.FunctionDef):
    __slots__ = ("part",)  # type: ignore[misc]


class _Table(_Placeholder, cst.Assign):
    __slots__ = ("part",)  # type: ignore[misc]


_PLACEHOLDER_TYPES: dict[type[cst.CSTNode], type[cst.CSTNode]] = {_Function: cst.FunctionDef, _Table: cst.Assign}
