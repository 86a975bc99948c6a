import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchlint.engine.results import Diagnostic, Repair
from torchlint.source.documents import Place, Replacement
from torchlint.source.text import Position
from torchlint.workspace.matching import Entry, new_findings
from torchlint.workspace.spelling import unformatted


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(.5,1.,1E-5,1E+5,2J,0XfF,1_0.E3)", "f(0.5, 1.0, 1e-5, 1e5, 2j, 0xFF, 1_0.0e3)"),
        ("a is u'b'", 'a is "b"'),
        ("a is'b'", 'a is "b"'),
        ("f(F'{a}', Rb'c', '''d''')", 'f(f"{a}", rb"c", """d""")'),
        (r"f('it\'s', '\xAB')", r"""f("it's", "\xab")"""),
        (r'f("a \"b\"")', """f('a "b"')"""),
        ("""f("a" 'b' f"{c}")""", 'f(f"ab{c}")'),
        ("""f(f"{a['b']}")""", 'f(f"{a["b"]}")'),
        ("f( (a+b), [ 1, 2, ], )", "f(a + b, [1, 2])"),
    ],
)
def test_a_formatter_changes_nothing(before, after):
    assert unformatted(before) == unformatted(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [("1", "1.0"), ("10", "1"), ("0.5", "0.05"), ("1e5", "1e-5"), ("'A'", "'a'"), ("b'a'", "'a'"), ("'a'", "a")],
)
def test_other_code_stays_different(before, after):
    assert unformatted(f"f({before})") != unformatted(f"f({after})")


def finding(source, place, edit=None):
    fix = edit and Repair(True, "", [Replacement(edit, "")])
    return Diagnostic("TL401", "", "error", "", "", place, fix=fix, source=source)


def test_long_code_may_be_cut_at_another_point():
    table = "torch.tensor([" + "1, " * 600
    place = Place(None, Position(1, 1), Position(1, 2))
    assert new_findings([finding(table[:500], place)], [Entry("TL401", "", table)]) == []


PLACES = st.builds(
    lambda cell, columns: Place(cell, *(Position(1, column) for column in sorted(columns))),
    st.integers(1, 2),
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
)


@given(st.lists(PLACES, min_size=1, max_size=4), PLACES)
def test_a_fix_is_withheld_just_when_it_touches_an_accepted_finding(places, edit):
    old = [finding("old", place) for place in places]
    (new,) = new_findings([*old, finding("new", edit, edit)], [Entry.of(accepted) for accepted in old])
    assert (new.fix is None) == any(map(edit.overlaps, places))
