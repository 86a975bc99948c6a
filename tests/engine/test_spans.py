"""Spans are checked against Python's own parser, on code from its standard library."""

import ast
import importlib
import inspect

import libcst as cst
import pytest

from torchlint.engine.stack import on_deep_stack
from torchlint.source.text import Position
from torchlint.syntax.tree import SyntaxTree

KINDS = {ast.Call: cst.Call, ast.Return: cst.Return, ast.Compare: cst.Comparison, ast.Assign: cst.Assign}


def spans_by_python(tree, kind):
    def offset(row, byte_column):
        return tree.source.offset(Position(row, len(tree.source.line(row).encode()[:byte_column].decode()) + 1))

    pending, spans = [ast.parse(tree.source.text)], set()
    while pending:
        node = pending.pop()
        if isinstance(node, kind):
            spans.add((offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)))
        if not isinstance(node, ast.JoinedStr):  # Before 3.12 the positions inside one are wrong.
            pending += ast.iter_child_nodes(node)
    return spans


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("module", ["dataclasses", "shlex", "asyncio.locks"])
def test_spans_agree_with_python(module, line_end):
    def compare():
        tree = SyntaxTree(inspect.getsource(importlib.import_module(module)).replace("\n", line_end))
        for theirs, ours in KINDS.items():
            nodes = [node for node in tree.walk(tree.module, ours) if not tree.enclosing(node, cst.FormattedString)]
            assert {tree.span(node) for node in nodes} == spans_by_python(tree, theirs)

    on_deep_stack(compare)
