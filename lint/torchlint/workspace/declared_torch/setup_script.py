"""`setup.py`, which is never run. Any string that can flow into a list of requirements is taken to be in it."""

import ast
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, product

from torchlint.workspace.declared_torch.folder import Folder
from torchlint.workspace.declared_torch.pip_lists import of_files, of_lines
from torchlint.workspace.declared_torch.ranges import TorchRange
from torchlint.workspace.declared_torch.roles import Requirements, Role, unless_for_development

_LIST_NAME = re.compile(r"[\w./-]+\.(?:txt|in|pip)")
_FOLDER_NAME = re.compile(r"[\w./-]+")
_FIELD = re.compile(r"\{\w*\}|%s")
_RESULTS = (ast.Return, ast.Yield, ast.YieldFrom)
_MOST_SPELLINGS = 32


def in_setup_script(folder: Folder) -> Requirements:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            script = _Script(ast.parse(folder.text("setup.py")))
        yield Role.DEPENDENCY, _of_strings(folder, script.strings_in(script.options["install_requires"]))
        for name, extra in script.extras():
            yield unless_for_development(Role.EXTRA, name), _of_strings(folder, script.strings_in([extra]))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return


def _of_strings(folder: Folder, strings: list[str]) -> list[TorchRange]:
    """The strings are requirements, names of lists, or names of the folders that hold those."""
    found = of_lines(folder, "\n".join(strings).split("\n"), folder.path_of("setup.py"))
    if names := [name.lstrip("/") for name in filter(_LIST_NAME.fullmatch, strings)]:
        words = (word.strip("/") for word in filter(_FOLDER_NAME.fullmatch, strings))
        parents = {"", *(word for word in words if word.strip("./") and os.path.isdir(folder.path_of(word)))}
        found += of_files(folder, [os.path.join(parent, name) for parent in sorted(parents) for name in names])
    return found


class _Script:
    """Knows what is stored under each name, in any scope and in any order."""

    def __init__(self, module: ast.Module) -> None:
        self.options: defaultdict[str, list[ast.AST]] = defaultdict(list)
        """What is given under a keyword or a key, as the arguments of `setup` may be gathered in a dict."""
        self._stored: defaultdict[str, list[ast.AST]] = defaultdict(list)
        self._functions: dict[str, ast.FunctionDef] = {}
        for node in ast.walk(module):
            self._note(node)

    def extras(self) -> Iterator[tuple[str, ast.AST]]:
        """Each extra with its name. Extras that are not written as one table come together, without a name."""
        for table in self.options["extras_require"]:
            entries = list(_entries(table))
            is_plain = isinstance(table, ast.Dict) and len(entries) == len(table.keys)
            yield from entries if is_plain else [("", table)]

    def strings_in(self, roots: list[ast.AST]) -> list[str]:
        stored = {name: list(values) for name, values in self._stored.items()}
        pending, reached = list(roots), dict[ast.AST, None]()
        while pending:
            if (node := pending.pop()) in reached:
                continue
            reached[node] = None
            pending += ast.iter_child_nodes(node)
            if isinstance(node, ast.Name):
                pending += self._stored.get(node.id, ())
            elif isinstance(node, ast.Call) and (function := self._functions.get(getattr(node.func, "id", ""))):
                for parameter, argument in _arguments(function, node).items():
                    stored.setdefault(parameter, []).append(argument)
                    pending.append(argument)
                pending += (part for part in ast.walk(function) if isinstance(part, _RESULTS))
        speller = _Speller(stored)
        return list(dict.fromkeys(text for node in reached for text in speller.spellings(node)))

    def _note(self, node: ast.AST) -> None:
        for key, value in _entries(node):
            self.options[key].append(value)
        match node:
            case ast.FunctionDef():
                self._functions[node.name] = node
            case ast.Assign():
                for target in node.targets:
                    self._store(target, node.value)
            case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr() if node.value:
                self._store(node.target, node.value)
            case ast.For() | ast.comprehension():
                self._store(node.target, node.iter)
            case ast.withitem() if node.optional_vars:
                self._store(node.optional_vars, node.context_expr)
            case ast.Call(func=ast.Attribute(value=owner, attr="append" | "extend" | "insert" | "add" | "update")):
                for argument in (*node.args, *node.keywords):
                    self._store(owner, argument)

    def _store(self, target: ast.AST, value: ast.AST) -> None:
        match target:
            case ast.Name():
                self._stored[target.id].append(value)
            case ast.Tuple() | ast.List():
                for element in target.elts:
                    self._store(element, value)
            case ast.Subscript():
                self._store(target.value, value)
                if isinstance(target.slice, ast.Constant):
                    self.options[str(target.slice.value)].append(value)


class _Speller:
    """Works out the strings that an expression may be, as for `f"torch>={OLDEST}"`."""

    def __init__(self, stored: dict[str, list[ast.AST]]) -> None:
        self._stored = stored
        self._known: dict[ast.AST, list[str]] = {}

    def spellings(self, node: ast.AST) -> list[str]:
        if node not in self._known:
            self._known[node] = []  # A name may be defined by itself.
            self._known[node] = list(islice(self._spell(node), _MOST_SPELLINGS))
        return self._known[node]

    def _spell(self, node: ast.AST) -> Iterator[str]:
        match node:
            case ast.Constant(value=str(text)):
                yield text
            case ast.Name():
                yield from (text for value in self._stored.get(node.id, ()) for text in self.spellings(value))
            case ast.FormattedValue():
                yield from self.spellings(node.value)
            case ast.JoinedStr():
                yield from self._joined("", node.values)
            case ast.BinOp(op=ast.Add() | ast.Div()):
                yield from self._joined("/" if isinstance(node.op, ast.Div) else "", [node.left, node.right])
            case (
                ast.BinOp(left=template, op=ast.Mod(), right=field)
                | ast.Call(func=ast.Attribute(value=template, attr="format"), args=[field])
            ):
                for text, filling in product(self.spellings(template), self.spellings(field)):
                    yield filling.join(_FIELD.split(text, maxsplit=1))

    def _joined(self, separator: str, parts: list[ast.expr]) -> Iterator[str]:
        # Cut short, since each line of `a = a + a` would double the length.
        return (separator.join(texts)[:10_000] for texts in product(*map(self.spellings, parts)))


def _entries(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The items of a dict with plain keys, or the keywords of a call."""
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        yield from ((str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant))
    elif isinstance(node, ast.Call):
        yield from ((keyword.arg, keyword.value) for keyword in node.keywords if keyword.arg)


def _arguments(function: ast.FunctionDef, call: ast.Call) -> dict[str, ast.AST]:
    names = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
    defaults = zip(reversed(names), reversed(function.args.defaults), strict=False)
    return dict([*defaults, *zip(names, call.args, strict=False), *_entries(call)])
