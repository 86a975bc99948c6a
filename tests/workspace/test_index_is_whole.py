"""The project's index is made without parsing, so it is held against the syntax trees of many files."""

import ast
from pathlib import Path

from torchlint.source.mentions import Mention, mentions_in

ROOT = Path(__file__).parents[2]


def last_name(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


def true_mentions(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and last_name(node.value) != "self":
            yield Mention.ATTRIBUTE, node.attr
        elif isinstance(node, ast.Call):
            yield Mention.CALLED, last_name(node.func)
        elif isinstance(node, ast.ClassDef):
            yield from ((Mention.BASE, last_name(base)) for base in node.bases)
        elif isinstance(node, ast.Assign):
            parts = (part for target in node.targets for part in getattr(target, "elts", [target]))
            stores = (part for part in parts if isinstance(part, ast.Attribute) and last_name(part.value) != "self")
            yield from ((Mention.STORE, store.attr) for store in stores)


def test_it_misses_no_mention():
    files = [*ROOT.glob("tests/cases/TL5*/*.py"), *ROOT.glob("lint/torchlint/probe/**/*.py")]
    assert len(files) > 100
    for file in files:
        text = file.read_text(encoding="utf-8")
        indexed = {kind: mentions_in(text, kind) for kind in Mention}
        missed = [(kind, name) for kind, name in true_mentions(ast.parse(text)) if name and name not in indexed[kind]]
        assert not missed, file
