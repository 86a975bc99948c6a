"""However a file is saved or spelt, the findings are the same and a fix changes no other byte."""

import sys
from pathlib import Path

import pytest

from tests.command import (
    BUG,
    findings,
    spawn,
    torchlint,
    write,
)
from torchlint.source.depth import MAX_DEPTH

pytestmark = pytest.mark.usefixtures("scratch")

UP_TO_3_11 = pytest.mark.skipif(sys.version_info >= (3, 12), reason="later Pythons reject it")
SOURCE = 'def f(a, c):\n    if c:\n        return "é", a is "b"\n'


def check_and_fix(data, *positions):
    write({"a.py": data})
    assert [(one["code"], *one["location"].values()) for one in findings()] == [("TL401", *at) for at in positions]
    assert torchlint("--fix").status == 0
    assert Path("a.py").read_bytes() == data.replace(b'a is "b"', b'a == "b"')


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("#\n#\n", "utf-8"),
        ("#\n#\n", "utf-8-sig"),
        ("# -*- coding: latin-1 -*-\n# ü\n", "latin-1"),
        ("#!/usr/bin/python\n# vim: set fileencoding=cp1252 : €\n", "cp1252"),
        ("\n# coding=utf-8-unix\n", "utf-8"),
        ("# coding: gb18030\n# 漢\n", "gb18030"),
        ("#\n# caf\udce9\n", "utf-8"),
    ],
)
def test_encodings_and_line_ends(header, encoding, line_end):
    check_and_fix((header + SOURCE).replace("\n", line_end).encode(encoding, "surrogateescape"), (5, 21))


@pytest.mark.parametrize(
    "template",
    [
        "x = 1\r\ny = 2\rz = @",
        "if x:\n\tif y:\n\t\tz = @\n",
        "\f\nif x:\n\f    y = @\n\f",
        "s = '\u2028\x85\f😀'; y = @  # \\\n",
        "try: pass\nexcept E  : y = @\n",
        "try: pass\nexcept* E : y = @\n",
        "try: pass\nexcept A, B: y = @\n",
        "\\\ny = @\n",
        "y = 1 + \\\n  (@)\n",
        "y = [  # a is 'b'\n\n  (( @ )) ,\n]\n",
        "y = 1if @else 2",
        "y = f'{x!r }{x = }{x:{w}}{{', @\n",
        'y = f"{d["k"]}", f"{@}"\n',
        "y = f'''{\n  x  # note\n}''', @\n",
        "y = '''\r\n\\\r\n''', @\n",
        "y = t'{x}', @\n",
        "def f[T = int](a: T):\n    return @\ntype A[T] = list[T]\n",
        "lazy import json\ny = [*x for x in z], @\n",
        "match x:\n    case [1, *_] if @: pass\n",
        "with (p as q, r as s): y = @\n",
        "async def f():\n    async with p: return [@ async for a in q]\n",
        "def f(a, /, *, k=lambda a: @): ...\n",
        "\uff58 = é = @\n",
        "(x): int = 1\ny = @\n",
        "class A(c=1, *d):\n    y = @\n",
        pytest.param("def f():\n    x = f'{a for a in b}'\n    return @\n", marks=UP_TO_3_11),
        pytest.param("def f():\n    if f'{a for a in b}':\n        return @\n", marks=UP_TO_3_11),
        "x = t'a' t'b'\ny = @\n",
    ],
)
def test_spellings(template):
    before = template.partition("@")[0].replace("\r\n", "\n").replace("\r", "\n")
    position = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
    check_and_fix(template.replace("@", 'a is "b"').encode(), position)


@pytest.mark.parametrize("data", [b"", b"\n", b"\xef\xbb\xbf", b"# only a comment", b"\f"])
def test_files_without_code(data):
    check_and_fix(data)


def test_a_file_that_its_encoding_would_respell_is_not_fixed():
    data = b"# coding: cp932\n# \x87\x90\n" + BUG.encode()
    write({"a.py": data})
    assert [(one["code"], one["fix"]) for one in findings("--fix")] == [("TL401", None)]
    assert Path("a.py").read_bytes() == data


@pytest.mark.parametrize(
    ("data", "row", "cause"),
    [
        (b"x = 1\nprint 'a'\n", 2, "Syntax error"),
        (b"x = 1\n  y = 2\n", 2, "indent"),
        (b"x = 1\ny = (\n", 2, "never closed"),
        (b"x = 1\ny = '''\n", 2, "unterminated"),
        (b"x = 1\n<<<<<<< HEAD\n", 2, "Syntax error"),
        (b"type A = int\nx = 1\nelse: pass\n", 3, "Syntax error"),
        (b"x = 1\ny = 'caf\xe9'\n", 2, "0xe9 is not valid utf-8"),
        (b"x = 1\n\0", 2, "null byte"),
        (b"if x:\n\ta\n        b\n", 3, "tabs"),
        (b"\\", 1, "Syntax error"),
        ("x = 1".encode("utf-16"), 1, "UTF-16"),
        (b"# coding: klingon\n", 1, "`klingon`"),
        (b"# coding: rot13\n", 1, "`rot13`"),
    ],
)
def test_a_broken_file_is_one_finding(data, row, cause):
    write({"a.py": data, "b.py": BUG})
    broken, other = findings("--select", "TL401")
    assert (broken["code"], broken["location"]["row"], other["code"]) == ("TL001", row, "TL401")
    assert cause in broken["message"]


DEEP = {
    "brackets": lambda n: "x = " + "[" * n + "]" * n,
    "terms": lambda n: "x = " + "+".join(["a"] * n),
    "calls": lambda n: "x = a" + ".f()" * n,
    "conditions": lambda n: "x = " + " and ".join(["a"] * n),
    "comparisons": lambda n: "x = " + "a < " * n + "b",
    "choices": lambda n: "x = " + "a if b else " * n + "c",
    "signs": lambda n: "x = " + "-" * n + "a",
    "lambdas": lambda n: "x = " + "lambda a, b: " * n + "c",
    "fields": lambda n: "x = " + 'f"{' * n + "a" + '}"' * n,
    "strings": lambda n: "x = " + "'a' " * n,
    "branches": lambda n: "if a: pass\n" + "elif a: pass\n" * n,
}


def test_what_is_past_a_limit_is_refused_and_the_rest_is_linted():
    write(
        {f"{name}.py": make(30_000) for name, make in DEEP.items()} | {"large.py": "x = 1\n" * 2_000_000, "z.py": BUG}
    )
    *refused, last = spawn("--jobs", "1", "--output-format", "concise", "--quiet").out.splitlines()
    assert len(refused) == len(DEEP) + 1
    assert all(f"more than {MAX_DEPTH} levels" in line or "`max-file-size`" in line for line in refused), refused
    assert last.startswith("z.py:1:8: TL401")


@pytest.mark.parametrize("shape", ["branches", "terms", "calls", "strings"])
def test_long_but_ordinary_code_is_linted(shape):
    text = DEEP[shape](600) + "\n"
    check_and_fix(f'{text}y = a is "b"\n'.encode(), (text.count("\n") + 1, 5))
