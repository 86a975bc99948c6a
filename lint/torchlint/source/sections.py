"""Splits a file into the parts that can be parsed on their own, and tells which words each holds."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from torchlint.source.outline import LogicalLine, Outline
from torchlint.source.text import Span

_WORD = re.compile(r"\w+")
_ATTRIBUTE = re.compile(r"\.(?<![^.\w]self\.)[\s\\]*(\w+)")
_LONGEST_STRING = 16
_LONG_STRING = re.compile('"' * _LONGEST_STRING + '"+')
_AFTER_TARGET = re.compile(r"(?!\w)(?:\s*:|\s+in\b|(?:\s*[,)\]][\w\s.,()\[\]*]*?|\s*[-+*/%@&|^<>]*)=(?!=))")
_OTHER_LIBRARIES = frozenset({"numpy", "tensorflow"})
_FUNCTION = re.compile(r"(?:async\s+)?def\s+(\w+)")
_TABLE = re.compile(r"(\w+)\s*=\s*[\w.]*[\[{(]")
_SHORTEST_TABLE = 200
_IMPORT_ALIAS = re.compile(r"\b(\w+)[\s\\]+as[\s\\]+(\w+)")
_IMPORTED = re.compile(r"import\b(?<!\wimport)[ \t]*(\([^)]*|(?:\\\r?\n|[^\r\n;])*)")
_ASSIGNED_ALIAS = re.compile(
    r"(\w+)\s*(?::[^=]*)?=[\s(]*[\w.]*\b(\w+)(?:\s+if\b.*\belse\s+[\w.]*\b(\w+))?[\s)]*", re.DOTALL
)


@dataclass(eq=False)
class Section:
    """An outermost function, a long assignment outside functions, or the whole file."""

    file: "Sections"
    lines: list[LogicalLine]
    name: str = ""
    is_function: bool = False

    def __post_init__(self) -> None:
        self.outline = self.file.outline
        self.aliases = self.file.aliases if self.name else {}

    @cached_property
    def span(self) -> Span:
        return Span(self.lines[0].start, self.lines[-1].end) if self.lines else Span(0, 0)

    @cached_property
    def code(self) -> str:
        """Its masked code, less what would slow patterns down or fool them: long strings, `.zeros` in `np.zeros`."""
        code = _LONG_STRING.sub('"' * _LONGEST_STRING, self.outline.code[self.span.start : self.span.end])
        for library in self.file.other_libraries:
            code = re.sub(rf"{library}(?<![\w.]{library})(?:\.\w+)+", library, code)
        return code

    @cached_property
    def words(self) -> frozenset[str]:
        """The identifiers and keywords in its code, and the original names of the aliases among them."""
        if not self.name:
            return self.file.outer_words.union(*(part.words for part in self.file.parts))
        words = set(_WORD.findall(self.code))
        pending = list(words & self.aliases.keys())
        while pending:
            originals = self.aliases.get(pending.pop(), set()) - words
            words |= originals
            pending += originals
        return frozenset(words)

    @cached_property
    def attributes(self) -> frozenset[str]:
        """The attributes that it takes of anything but `self`."""
        return frozenset(_ATTRIBUTE.findall(self.outline.code, *self.span))

    @property
    def may_serve_forward(self) -> bool:
        """Whether it may be or hold a `forward`, or something that one calls."""
        if not self.name or "forward" in self.words or "class" in self.words:
            return True
        return self.name != "__init__" and self.name in self.file.named_by_methods

    def may_assign(self, attribute: str) -> bool:
        """Whether `anything.attribute` may be a target in it."""
        return any(_AFTER_TARGET.match(rest) for rest in self.code.split(f".{attribute}")[1:])

    def has_alias_of(self, names: Collection[str]) -> bool:
        """Whether its code calls one of `names` something else, which a pattern would miss."""
        return any(alias in self.words and not each.isdisjoint(names) for alias, each in self.aliases.items())


class Sections:
    """`skeleton` is what remains of the file without its `parts`."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.aliases: dict[str, set[str]] = {}
        self.whole = Section(self, outline.lines)
        self.skeleton: list[LogicalLine] = []
        self.parts: list[Section] = []
        index = 0
        while index < len(outline.lines):
            line = outline.lines[index]
            self.skeleton.append(line)
            if part := self._part_at(outline, index):
                self.parts.append(part)
            for alias, original in _aliases_in(outline.code, line) if part is None else ():
                self.aliases.setdefault(alias, set()).add(original)
            index += len(part.lines) if part else 1

    @cached_property
    def imported(self) -> frozenset[str]:
        """The words, and any `*`, that follow `import` anywhere in the file, and the aliases assigned at its top."""
        return frozenset(re.findall(r"\w+|\*", " ".join(_IMPORTED.findall(self.outline.code)))).union(self.aliases)

    @cached_property
    def other_libraries(self) -> frozenset[str]:
        """Its aliases of libraries that share many of torch's names."""
        return frozenset(alias for alias, originals in self.aliases.items() if originals <= _OTHER_LIBRARIES)

    @cached_property
    def named_by_methods(self) -> frozenset[str]:
        """The words of its methods, of the functions that those name, and so on."""
        functions: dict[str, list[Section]] = {part.name: [] for part in self.parts}
        words: set[str] = set()
        for part in self.parts:
            if part.lines[0].indent or "class" in part.words:
                words |= part.words
            else:
                functions[part.name].append(part)
        pending = list(words)
        while pending:
            for part in functions.pop(pending.pop(), ()):
                pending += part.words - words
                words |= part.words
        return frozenset(words)

    @cached_property
    def named_by_forward(self) -> frozenset[str]:
        """Like `named_by_methods`, from the methods called `forward` alone."""
        words, pending = {"forward"}, self.parts
        while reached := [part for part in pending if part.name in words]:
            pending = [part for part in pending if part.name not in words]
            words.update(*(part.words for part in reached if part.name != "__init__"))
        return frozenset(words)

    @cached_property
    def outer_words(self) -> frozenset[str]:
        """The words outside its parts."""
        starts = {part.span.start for part in self.parts}
        code = "\n".join(self.outline.code[line.start : line.end] for line in self.skeleton if line.start not in starts)
        tables = (part.name for part in self.parts if not part.is_function)
        return frozenset([*_WORD.findall(code), *tables])

    def _part_at(self, outline: Outline, first: int) -> Section | None:
        code, lines = outline.code, outline.lines
        header = first
        while code[lines[header].start] == "@" and header + 1 < len(lines):
            header += 1
        line = lines[header]
        if function := _FUNCTION.match(code, line.start):
            end = header + 1
            while end < len(lines) and lines[end].indent > line.indent:
                end += 1
            return Section(self, lines[first:end], function.group(1), True)
        if header == first and line.end - line.start > _SHORTEST_TABLE and (table := _TABLE.match(code, line.start)):
            value = code[table.end() : line.end]
            if ";" not in value and ":=" not in value:
                return Section(self, [line], table.group(1))
        return None


def _aliases_in(code: str, line: LogicalLine) -> Iterator[tuple[str, str]]:
    text = code[line.start : line.end]
    if "import" in text:
        yield from ((alias, original) for original, alias in _IMPORT_ALIAS.findall(text))
    elif len(text) < _SHORTEST_TABLE and (assigned := _ASSIGNED_ALIAS.fullmatch(text)):
        yield from ((assigned.group(1), original) for original in assigned.groups()[1:] if original)
