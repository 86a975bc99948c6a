"""Reads the names and keywords of one release of torch from its files, without running it.

Sources and stubs give the names, in every branch, so those of other platforms count too. The C++ core keeps the
signatures that it parses its arguments by as strings in its library, and they give the keywords of its functions.
"""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from scripts.torch_names.members import Member, Namespaces, is_public, no_namespaces
from torchlint.knowledge.torch_names import ANY_NAME

_SIGNATURE = re.compile(rb"\0(\w+)\(([ -~]*)\)(?:\|deprecated|\|hidden)?(?=\0)")
_PARAMETER = re.compile(r"[\w:<>*]+(?:\[\d*\])?\?? (\w+)(?:=.*)?|\*")
_NUMPY_SPELLINGS = {"dim": {"axis"}, "keepdim": {"keepdims"}, "input": {"x", "a", "x1"}, "other": {"x2"}}
_CLASSES = {"Tensor": ("torch", "Tensor"), "Module": ("torch.nn", "Module")}
_NO_ARGUMENTS = ("object", "Generic", "ABC", "Protocol")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass
class Source:
    """A module's `.py` file or its stub."""

    module: str
    is_stub: bool
    bindings: defaultdict[str, list["str | ast.AST"]] = field(default_factory=lambda: defaultdict(list))
    """A string is the dotted path of what an import gives."""
    stars: list[str] = field(default_factory=list)
    is_dynamic: bool = False
    """Whether it computes some of its names."""
    exports: list[str] | None = None
    """Its `__all__`, if that is written out."""


Definition = tuple[Source, ast.AST]


def native_signatures(library: bytes) -> dict[str, set[str]]:
    """The keywords of each function, over all its overloads."""
    keywords = defaultdict(set)
    for name, inside in _SIGNATURE.findall(library):
        parts = re.split(r", (?![^\[{]*[\]}])", inside.decode()) if inside else []
        parameters = [_PARAMETER.fullmatch(part) for part in parts]
        if all(parameters):
            words = {parameter[1] for parameter in parameters if parameter[1]}
            keywords[name.decode()] |= words.union(*(_NUMPY_SPELLINGS.get(word, ()) for word in words))
    return dict(keywords)


class Release:
    def __init__(self, files: dict[str, bytes], library: bytes) -> None:
        """`files` are the sources and stubs, by their paths from `torch/` on."""
        self._native = native_signatures(library)
        self._files: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        for path, text in files.items():
            module = path.rpartition(".")[0].replace("/", ".").removesuffix(".__init__")
            self._files[module][path] = text
            while module := module.rpartition(".")[0]:
                self._files.setdefault(module, {})
        self._read: dict[str, list[Source]] = {}

    def namespaces(self) -> Namespaces:
        found = no_namespaces()
        for module in filter(is_public, list(self._files)):
            members = found[module]
            for name in self._names(module, set()):
                if name == ANY_NAME or is_public(name):
                    members[name] = self._member(self._definitions(module, name, set()))
        for label, (module, name) in _CLASSES.items():
            for source, cls in self._definitions(module, name, set()):
                for method, definition in self._class_members(source, cls):
                    if is_public(method):
                        found[label][method].add(self._member(iter([definition]), is_method=True))
        return found

    def native(self, name: str) -> Member:
        if name not in self._native:
            return Member()
        return Member(set(self._native[name]), has_signature=True, is_native=True)

    def _sources(self, module: str) -> list[Source]:
        if module in self._read:
            return self._read[module]
        sources = self._read[module] = []
        for path, text in self._files.get(module, {}).items():
            source = Source(module, path.endswith(".pyi"))
            package = module if "/__init__." in path else module.rpartition(".")[0]
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    _bind_module(ast.parse(text), source, package)
            except SyntaxError:
                source.is_dynamic = not source.is_stub
            sources.append(source)
        return sources

    def _names(self, module: str, seen: set[str], *, by_star: bool = False) -> Iterator[str]:
        if module in seen:
            return
        seen.add(module)
        if module not in self._files:
            yield ANY_NAME
        for source in self._sources(module):
            if by_star and source.exports is not None:
                yield from source.exports
                continue
            yield from (name for name, bound in source.bindings.items() if not _is_for_type_checkers(source, bound))
            yield from [ANY_NAME] if source.is_dynamic else []
            for star in source.stars:
                yield from self._names(star, seen, by_star=True)

    def _definitions(self, module: str, name: str, seen: set[tuple[str, str]]) -> Iterator[Definition]:
        """The statements that make a module's member, past imports and aliases."""
        if (module, name) in seen:
            return
        seen.add((module, name))
        for source in self._sources(module):
            for star in source.stars:
                yield from self._definitions(star, name, seen)
            for binding in source.bindings.get(name, ()):
                if isinstance(binding, str):
                    yield from self._definitions(*binding.rpartition(".")[::2], seen)
                else:
                    yield source, binding
                    yield from self._referents(source, binding, seen)

    def _referents(self, source: Source, node: ast.AST, seen: set[tuple[str, str]]) -> Iterator[Definition]:
        """The definitions of a name or `module.name`."""
        match node:
            case ast.Subscript(value=generic):
                yield from self._referents(source, generic, seen)
            case ast.Name(id=name):
                yield from self._definitions(source.module, name, seen)
            case ast.Attribute(value=owner, attr=name):
                first, dot, rest = ast.unparse(owner).partition(".")
                for path in source.bindings.get(first, ()):
                    yield from self._definitions(path + dot + rest, name, seen) if isinstance(path, str) else ()

    def _member(self, definitions: Iterator[Definition], *, is_method: bool = False) -> Member:
        member = Member()
        for source, node in definitions:
            if isinstance(node, _FUNCTIONS):
                member.add(_signature(node, source, is_method=is_method))
            elif isinstance(node, ast.ClassDef):
                member.add(self._constructor(source, node))
                member.add(Member(is_object=True, is_python=not source.is_stub))
            elif isinstance(node, ast.Attribute) and ast.unparse(node).startswith(("torch.", "_")):
                member.add(self.native(node.attr))
            elif not isinstance(node, ast.Name | ast.Attribute | ast.Constant):
                member.is_object |= not source.is_stub
        return member

    def _constructor(self, source: Source, cls: ast.ClassDef) -> Member:
        if source.is_stub and source.module.startswith("torch._C"):
            return Member(takes_any_keyword=True)  # Stubs of C++ classes leave much out.
        if source.module == "torch.nn.modules.module" and cls.name == "Module":
            return Member(has_signature=True)  # It has `**kwargs` only to refuse them.
        methods = [node for node in _statements(cls) if isinstance(node, _FUNCTIONS)]
        if "dataclass" in str(_decorators(cls)):
            return Member(takes_any_keyword=True)
        member = Member()
        if initialisers := [method for method in methods if method.name in ("__init__", "__new__")]:
            for method in initialisers:
                member.add(_signature(method, source, is_method=True))
            return member
        for base in cls.bases:
            if parents := list(self._bases(source, base)):
                for parent in parents:
                    member.add(self._constructor(*parent) if parent[1] is not cls else Member())
            elif ast.unparse(base).partition("[")[0].rpartition(".")[2] not in _NO_ARGUMENTS:
                member.takes_any_keyword = True
        return member

    def _bases(self, source: Source, base: ast.expr) -> Iterator[tuple[Source, ast.ClassDef]]:
        return ((home, node) for home, node in self._referents(source, base, set()) if isinstance(node, ast.ClassDef))

    def _class_members(self, source: Source, cls: ast.AST) -> Iterator[tuple[str, Definition]]:
        if not isinstance(cls, ast.ClassDef):
            return
        body = Source(source.module, source.is_stub)
        _bind(cls, body, "")
        yield from ((name, (source, node)) for name, nodes in body.bindings.items() for node in nodes)
        for base in cls.bases:
            for parent in self._bases(source, base):
                yield from self._class_members(*parent) if parent[1] is not cls else ()


def _signature(function: ast.FunctionDef | ast.AsyncFunctionDef, source: Source, *, is_method: bool) -> Member:
    if any(decorator.endswith(("property", ".setter")) for decorator in _decorators(function)):
        return Member(is_object=True)
    parameters = function.args
    positional = parameters.args[is_method and not parameters.posonlyargs :]
    keywords = {parameter.arg for parameter in (*positional, *parameters.kwonlyargs)}
    if source.is_stub:
        return Member(keywords)
    return Member(keywords, has_signature=True, takes_any_keyword=parameters.kwarg is not None, is_python=True)


def _is_for_type_checkers(source: Source, bindings: list["str | ast.AST"]) -> bool:
    """The stub of the C++ core imports and declares types that the core doesn't have."""
    return source.module == "torch._C" and all(isinstance(binding, str | ast.ClassDef) for binding in bindings)


def _decorators(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> list[str]:
    return list(map(ast.unparse, definition.decorator_list))


def _statements(block: ast.AST) -> Iterator[ast.AST]:
    """Those of a module's or a class's own scope, in all branches."""
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.stmt | ast.ExceptHandler):
            yield node
            yield from () if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) else _statements(node)


def _bind_module(tree: ast.Module, source: Source, package: str) -> None:
    _bind(tree, source, package)
    if source.is_stub:
        return
    source.is_dynamic = "__getattr__" in source.bindings
    mentions_of_all = 0
    for node in ast.walk(tree):
        match node:
            case ast.Name(id="__all__"):
                mentions_of_all += 1
            case ast.Global(names=names):
                for name in names:
                    source.bindings.setdefault(name, [])
            case ast.Call(func=ast.Name(id="globals")):
                source.is_dynamic = True
            case ast.Attribute(value=ast.Name(id="sys"), attr="modules"):
                source.is_dynamic = True
                # A module that replaces itself with an object has the members of that object's class.
                for cls in (cls for cls in tree.body if isinstance(cls, ast.ClassDef) and cls.name.endswith("Module")):
                    _bind(cls, source, package)
    match source.bindings.get("__all__"):
        case [ast.List(elts=names)] if mentions_of_all == 1 and all(isinstance(name, ast.Constant) for name in names):
            source.exports = [name.value for name in names]


def _bind(block: ast.AST, source: Source, package: str) -> None:
    for node in _statements(block):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                source.bindings[node.name].append(node)
            case ast.Import():
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    source.bindings[alias.asname or top].append(alias.name if alias.asname else top)
            case ast.ImportFrom():
                start = package.rsplit(".", node.level - 1)[0] if node.level else None
                module = ".".join(filter(None, [start, node.module]))
                for alias in node.names:
                    if alias.name == "*":
                        source.stars.append(module)
                    else:
                        source.bindings[alias.asname or alias.name].append(f"{module}.{alias.name}")
            case ast.Assign() | ast.AnnAssign():
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    if isinstance(target, ast.Name):
                        source.bindings[target.id].append(_undocumented(node.value or node))
                    for element in getattr(target, "elts", ()):
                        source.bindings[ast.unparse(element)].append(node)


def _undocumented(value: ast.AST) -> ast.AST:
    """`f` for `_add_docstr(f, text)`."""
    is_documented = isinstance(value, ast.Call) and ast.unparse(value.func).endswith("_add_docstr")
    return value.args[0] if is_documented else value
