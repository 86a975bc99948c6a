"""Compares the tree that is built from `ast` with the one from libcst's parser.

`python -m tests.engine.trees FOLDER...` does so for every file in the folders.
"""

import dataclasses
import sys
from pathlib import Path

import libcst as cst

from torchlint.engine.stack import on_deep_stack
from torchlint.source.outline import Outline
from torchlint.syntax import from_ast
from torchlint.syntax.internals import without_validation
from torchlint.syntax.tree import SyntaxTree

LAYOUT = ("whitespace", "header", "footer", "lines", "indent", "newline")


def is_built_from_ast(text):
    with without_validation():
        return from_ast.build(Outline(text)) is not None


def shape(value):
    """A field's value, with just the types of the nodes in it."""
    if isinstance(value, list | tuple):
        return list(map(shape, value))
    return type(value) if isinstance(value, cst.CSTNode) else value


def describe(tree, node):
    names = (field.name for field in dataclasses.fields(node) if not any(word in field.name for word in LAYOUT))
    fields = {name: shape(getattr(node, name)) for name in names}
    place = tree.numbers_inside(node), tree.number(tree.parent(node) or node), tree.has(tree.parent(node) or node)
    return type(node), fields, tree.span(node), tree.outer_span(node), place


def assert_same_trees(text, ours=None):
    ours, theirs = ours or SyntaxTree(text), SyntaxTree(text, by_libcst=True)
    for kind in (cst.Name, cst.FunctionDef, cst.Module):
        assert list(map(ours.number, ours.nodes(kind))) == list(map(theirs.number, theirs.nodes(kind)))
    for our_node, their_node in zip(ours.nodes(cst.CSTNode), theirs.nodes(cst.CSTNode), strict=True):
        found, expected = describe(ours, our_node), describe(theirs, their_node)
        assert found == expected, (theirs.source.position(expected[2].start), found, expected)


def main(folders):
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.py"))]
    compared = different = 0
    for file in files:
        text = file.read_bytes().decode("utf-8-sig", "replace")
        if is_built_from_ast(text):
            compared += 1
            try:
                assert_same_trees(text)
            except (AssertionError, ValueError) as error:
                different += 1
                print(file, error, flush=True)
    print(f"{len(files)} files, {compared} built from ast, {different} different")
    return bool(different)


if __name__ == "__main__":
    sys.exit(on_deep_stack(lambda: main(sys.argv[1:])))
