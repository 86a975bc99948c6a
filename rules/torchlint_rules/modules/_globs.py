"""A glob for the strings that an expression may give: `layer*` for `f"layer{index}"`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import takewhile

import libcst as cst

from torchlint.semantic.index.file_index import FileIndex
from torchlint.syntax import nodes
from torchlint.syntax.tree import SyntaxTree

ANY = "*"


def glob_of(tree: SyntaxTree, node: cst.BaseExpression) -> str:
    """Through one variable."""
    if type(node) is cst.Name:
        binding = tree.derived(FileIndex, shows_everything=False).variables.only_binding(node)
        return glob_as_written(binding.assigned) if binding and binding.assigned else ANY
    return glob_as_written(node)


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(glob == name or (ANY in glob and fnmatchcase(name, glob)) for glob in globs)


def glob_as_written(node: cst.CSTNode) -> str:
    if type(node) is cst.Name:
        return ANY
    match node:
        case cst.SimpleString() | cst.ConcatenatedString():
            return nodes.string_value(node) or ANY
        case cst.FormattedString():
            return "".join(part.value if isinstance(part, cst.FormattedStringText) else ANY for part in node.parts)
        case cst.BinaryOperation(operator=cst.Add()):
            return glob_as_written(node.left) + glob_as_written(node.right)
        case (
            cst.BinaryOperation(operator=cst.Modulo(), left=template)
            | cst.Call(func=cst.Attribute(attr=cst.Name(value="format"), value=template))
        ):
            return "".join(takewhile(lambda letter: letter not in "%{", glob_as_written(template))) + ANY
    return ANY
