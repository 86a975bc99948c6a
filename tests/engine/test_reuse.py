"""A tree that takes statements over from an earlier version is the one that parsing the whole text gives."""

import random

import pytest

from tests.engine.trees import assert_same_trees
from torchlint.source.text import SourceError
from torchlint.syntax.tree import SyntaxTree

TEXT = """import a; import b

@decorated
def first(x, y=(1)):
    return f(x)[y]  # é

if a:
    pass

class Second((Base)):
    def method(self):
        return f"{self}" 'é'

async def third(): pass
x = (
    1)

def last():
    '''
def inside_a_string(): pass
'''
"""
PIECES = [
    "",
    "\n",
    "\n\n",
    " ",
    "    z = 1\n",
    "@d\n",
    "else: pass\n",
    "(",
    ")",
    "'''",
    "#",
    "\\\n",
    "q",
    "def n(): 1\n",
    ";",
]


def test_untouched_definitions_are_shared():
    earlier = SyntaxTree(TEXT)
    edited = SyntaxTree(TEXT.replace("{self}", "{self.x}"), earlier=earlier)
    shared = [old is new for old, new in zip(earlier.module.body, edited.module.body, strict=True)]
    assert shared == [True, True, True, False, True, True, True]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_random_edits(line_end):
    choose, original = random.Random(0), TEXT.replace("\n", line_end)
    line_starts = [index + 1 for index, character in enumerate(original) if character == "\n"]
    tree, valid = SyntaxTree(original), 0
    for _ in range(600):
        start = choose.choice(line_starts) if choose.random() < 0.5 else choose.randrange(len(original))
        text = original[:start] + choose.choice(PIECES) + original[start + choose.choice([0, 0, 1, 5, 40]) :]
        try:
            SyntaxTree(text)
        except SourceError:
            with pytest.raises(SourceError):
                SyntaxTree(text, earlier=tree)
        else:
            assert_same_trees(text, SyntaxTree(text, earlier=tree))
            tree = SyntaxTree(original, earlier=SyntaxTree(text, earlier=tree))
            valid += 1
    assert_same_trees(original, tree)
    assert valid > 100
