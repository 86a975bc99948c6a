"""Seeded. `--hypothesis-profile fuzz` searches for much longer."""

import ast
import json

from hypothesis import given
from hypothesis import strategies as st

from tests.command import MODEL, notebook
from torchlint.config.options import LintOptions
from torchlint.engine.results import Diagnostic
from torchlint.reporters import formats
from torchlint.reporters.report import FileReport, Report
from torchlint.source.json_text import respell
from torchlint.workspace.tasks import Task, run_task

OPTIONS = LintOptions(frozenset({"TL001", "TL002", "TL202", "TL401"}))


def run(path, data):
    outcome = run_task(Task(path, OPTIONS, (), 1 << 20, fix=True, unsafe_fixes=True, data=data))
    assert not outcome.result.faults
    assert not (outcome.change and outcome.change.result.faults)
    for diagnostic in outcome.result.diagnostics:
        assert Diagnostic.from_json(json.loads(json.dumps(diagnostic))) == diagnostic
    formats.render(Report([FileReport(path, outcome.result.diagnostics)]), "full").encode()
    return outcome


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=14).map("".join)


# `@` is an `is` that gets fixed.
STATEMENTS = st.sampled_from(
    [
        "x = a @ 'é'",
        "x = (a  # is 'c'\n\t@\\\n  'b')",
        "s = 'a is \"b\"\f'; y = a@'b'",
        "if a @ 'b' :\n\tpass",
        "try: pass\nexcept E  : a @ 'b'",
        "def f(a):\n  '''\n is\n'''\n\n  return [a @ 'b' for a in a]  # ü",
        "class A:\n    def f(self): return f(a @ 'b') @ 'c'",
        "x = a is 'b'  # noqa",
        "(x): int = 1",
        "\f",
        "# a comment \\",
    ]
)


@given(
    st.lists(STATEMENTS, max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "latin-1"]),
    st.sampled_from(["", "\n"]),
    st.randoms(use_true_random=False),
)
def test_fixes_keep_all_other_bytes_and_are_stable(statements, encoding, ending, random):
    cookie = "# coding: latin-1" if encoding == "latin-1" else "#"
    *lines, last = ("\n".join([cookie, *statements]) + ending).split("\n")
    template = "".join(line + random.choice(["\r\n", "\r", "\n" if line else "\r"]) for line in lines) + last
    old, expected = (template.replace("@", operator).encode(encoding) for operator in (" is ", " == "))
    change = run("a.py", old).change
    assert (change.new if change else old) == expected
    ast.parse(expected.decode(encoding))
    assert run("a.py", expected).change is None


COMMENT_PIECES = (
    *("#", " ", ",", ":", "[", "]", "(", ")", "\\", "'", "\n", "\r", "\f", "@d\n", "x", "a is 'b'", "TL401", "TL002"),
    *("TL2", "ALL", "E501", "# noqa", "# noqa: ", "# noqa: TL401", "# torchlint:", "# torchlint: ignore["),
    *("# torchlint: ignore[TL401]", "# torchlint: file-ignore[TL202]", "# torchlint: ignore[TL202, TL401]"),
)


@given(soup(*COMMENT_PIECES))
def test_any_comment_can_be_read(text):
    for source in (text, f"x = a is 'b'  #{text}\ny = 1  {text}"):
        if change := run("a.py", source.encode()).change:
            assert run("a.py", change.new).change is None


CELL_PIECES = (
    *("%", "%%", "!", "?", "%%time\n", "%%bash\n", "%time ", "x = ", "cd ", ">>> ", "... ", "\n", "\r", " ", "\\"),
    *("(", ")", "'", "'''", "f'{", "#", "if x:", "a is 'b'", "x = a is 'b'\n", "# torchlint: ignore[TL401]", MODEL),
)


@given(st.lists(soup(*CELL_PIECES), max_size=3))
def test_any_cell_can_be_read_and_fixed(cells):
    if change := run("n.ipynb", notebook(*cells).encode()).change:
        assert len(json.loads(change.new)["cells"]) == len(cells)
        assert run("n.ipynb", change.new).change is None


KEYS = st.sampled_from(["cells", "cell_type", "source", "metadata", "kernelspec", "language", "vscode", "languageId"])
JSON = st.recursive(
    st.sampled_from([None, True, 1.5, "", "code", "python", "a is 'b'", "'\ud800' is a", "\0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(JSON, JSON, st.integers(0, 60), st.binary(max_size=2))
def test_any_json_can_be_read(value, source, offset, damage):
    data = json.dumps(
        {"cells": [{"cell_type": "code", "source": source, "metadata": value}], "metadata": value}
    ).encode()
    for notebook_data in (data, json.dumps(value).encode(), data[:offset] + damage + data[offset:]):
        assert {one.code for one in run("n.ipynb", notebook_data).result.diagnostics} <= {"TL001", "TL401"}


TEXT = st.text('ab\n"\\é😀\f', max_size=12)


@given(TEXT | st.lists(TEXT, max_size=4), TEXT, st.booleans(), st.sampled_from([None, 1]))
def test_respelling_gives_the_new_text(old, new, ensure_ascii, indent):
    written = json.dumps(old, ensure_ascii=ensure_ascii, indent=indent)
    assert "".join(json.loads(respell(written, new))) == new
    if "".join(old):
        assert respell(written, "".join(old)) == written
