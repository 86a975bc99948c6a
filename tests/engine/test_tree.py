"""The tree that is built from `ast` is the one that libcst's parser gives, and its index agrees with a plain walk."""

import sys
from pathlib import Path

import libcst as cst
import pytest

from tests.engine.trees import assert_same_trees, is_built_from_ast
from torchlint.syntax.tree import SyntaxTree

ROOT = Path(__file__).parents[2]

SPELLINGS = [
    "",
    "# only a comment",
    "(a); ((b)) ;c;\nd \\\n ; \\\n e\n",
    "(a).b; ((a).b); (a)(b); (a(b)); f((a)); f(((a)),); f((a), (b)); f( # (\n (a) # )\n)",
    "f(a, *(b), c=(1), *d, **(e),); f(k=1, *a); f(*a, b); f(**k)",
    "f(a for a in b); f((a for a in b)); f(((a) for a in (b)), c); f((a) for (a) in b if (c) if d for e, in f)",
    "(); (()); (a,); ((a),); (a), (b); ((a), (b)); ((a, b)); (a, b), (c, d); a,; (*a, b); *a, b = c; ( a , )",
    "x[a]; x[(a)]; x[a,]; x[(a, b)]; x[(a), (b)]; x[()]; x[((a, b)), c]; x[...]; x[(a := 1)]",
    "x[:]; x[::]; x[a:]; x[a::]; x[:b:]; x[::c]; x[(a):(b):(c), : , ::,]; x[(a):b, c]; x[ a : b : ]; x[{1: 2}:]",
    "[]; [a]; [(a), *(b),]; {a, *b}; {}; {(a): (b), **(c),}; {a: b for a in c}; {a for a in b}; [a for a in b]",
    "a and b and (c or d) or not (e); (a and b) and c; a < (b) is not c not  in d != e; -(a) ** +b @ ~c // d",
    "(a) if (b) else (c); (a := (b)); 1if a else 2; a if b else(c)",
    "1; 0x_F; 1_0.0e-3; 1.; .5j; 1 .real; 1..real; True; (None); ...",
    "'a'; r'\\''; b\"a\" B'b'; ('a' # 'c'\n  u'b' '''c\n'\"''' ); \"\"\"\\\"\"\"\"; ''\"\"; '' ''; 'a\\\nb'",
    "f'{a!r:>{w}} {{ {b = }'; (f'a'); ('a' # c\n f'{(b)}' 'c'); f'''\n{a}\n{f(b, c=1)}'''; g(f'{a}'); f''",
    "x = 'é😀', a.b # é\ny = f'é{a}é', '''é\né''', (c)",
    "lambda: a; lambda a, /: a; lambda a, /,: a; lambda a=(1), *b, c, d=2, **e,: (a); (lambda *, a: a)",
    "def f(a: (int), b=1 / 2, /, c: int = (2), *, d, e=3, **k: int,) -> (a): pass\ndef g(*a,): ...\ndef h( ): a; b;",
    "@a\n@ (b @ c)\n# d\n\nasync def f():\n  async with a as b: await (c)\n  async for a, in b: [a async for a in b]",
    "def f():\n  yield\n  (yield)\n  a = yield a, b\n  g((yield from (a)))\n  return\n  return (a), *b\n  nonlocal_",
    "def f():\n  a = b = 1\n  def g():\n    nonlocal a, b\n    global c",
    "class A: pass\nclass B(): pass\nclass C ((A), *b, c=1, **d,): pass\n@a\nclass \\\n D((A)):\n  @b\n  def f(): 1",
    "a = (b) = c, = d; a += (1); a //= 1, 2; a: int; a.b: (int) = (1)",
    "del a; del (a); del a,; del a, (b); del (a, b); del [a], b.c",
    "assert (a); assert a, (b); raise; raise (a) from (b)",
    "import a . b as c, d; from . import (a as b, c,); from ...a.b import *; from .. a import (b); from a import b",
    "if (a): b\nelif c:\n  d;\nelse:\n  if e: f\n  else: g\nif a: \\\n  b\nif a: # \\\n  b\nif a:\n  b\nelse:\n  elif_",
    "while (a): break\nelse: pass\nfor (a) in b, c: continue\nelse:\n\tpass",
    "try: a\nexcept (A): b\nexcept (A, B) as c: d\nexcept : e\nelse: f\nfinally: g\ntry: a\nfinally: b",
    "with (a): 1\nwith ((a)): 1\nwith (a) as b: 1\nwith (a as b): 1\nwith (a), (b): 1\nwith (a, b,): 1\nwith(a).b: 1",
    "with (a, b) as (c, d): 1\nwith ((a, b)): 1\nwith (a := b): 1\nwith ((a := b)): 1\nwith ((a) as b, (c)): 1",
    "with (a for a in b): 1\nwith (): 1\nwith (a,): 1",
    "\fa\nif a:\n\f  b \f+ c\n\f\nd = (\f1)",
]
if sys.version_info >= (3, 11):
    SPELLINGS += ["try: a\nexcept* A as b: c\nexcept *(B): d", "x[*a]; x[*(a), b]; x[(*a,)]"]
if sys.version_info >= (3, 12):
    SPELLINGS += ['f"{d["k"]} {f"{(a)}"}", (b)']
if sys.version_info >= (3, 14):
    SPELLINGS += ["t'{a!r:{b}}', (c)", "try: a\nexcept A, B: c"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", SPELLINGS)
def test_every_spelling_gives_libcsts_tree(text, line_end):
    text = text.replace("\n", line_end)
    assert is_built_from_ast(text)
    assert_same_trees(text)


@pytest.mark.parametrize("folder", ["tests/cases", "rules", "lint/torchlint/syntax"])
def test_the_projects_own_code_gives_libcsts_tree(folder):
    texts = list(filter(is_built_from_ast, (file.read_text("utf-8") for file in (ROOT / folder).rglob("*.py"))))
    assert len(texts) > 5
    for text in texts:
        assert_same_trees(text)


@pytest.mark.parametrize(
    "text", ["\uff58 = é", "match a:\n case 1: b", "def f[T](): b", "type A = b", "class A(c=1, *b): 1"]
)
def test_rare_syntax_is_left_to_libcst(text):
    assert not is_built_from_ast(text)
    assert SyntaxTree(text).module.body


class Recorder(cst.CSTVisitor):
    def __init__(self):
        self.seen = []

    def on_visit(self, node):
        self.seen.append(node)
        return True


@pytest.mark.parametrize("text", [*SPELLINGS, "match a:\n case [b, *c] | {1: d, **e} | F(g, h=i) as j if k: l"])
def test_the_index_agrees_with_libcsts_walk(text):
    tree = SyntaxTree(text, by_libcst=True)
    for node in tree.nodes(cst.CSTNode):
        recorder = Recorder()
        node.visit(recorder)
        inside = list(filter(tree.has, recorder.seen))
        assert list(tree.nodes(cst.CSTNode, node)) == inside
        assert [other for other in tree.nodes(cst.CSTNode) if tree.is_inside(other, node)] == inside


def test_searches():
    tree = SyntaxTree("a.f(f)\ndef g():\n    f(b.f.f(), lambda: c())\n    'h'  # h\n")
    (function,) = tree.nodes(cst.FunctionDef)

    def texts(nodes):
        return list(map(tree.text, nodes))

    assert texts(tree.attributes_named("f")) == ["a.f", "b.f.f", "b.f"]
    assert texts(tree.calls_named("f", function)) == ["f(b.f.f(), lambda: c())", "b.f.f()"]
    assert len(tree.named("f")) == 5 and len(tree.named("f", function)) == 3
    assert "c()" in texts(tree.walk(function, cst.Call))
    assert texts(tree.walk(function, cst.Call, nested=False)) == texts(tree.calls_named("f", function))
    assert tree.mentions("g") and not tree.mentions("h") and not tree.mentions("def")
    assert tree.precedes(*tree.named("a"), function) and not tree.precedes(function, function)
    stranger = SyntaxTree("a").module
    assert not tree.has(stranger) and not tree.is_inside(stranger, tree.module)
