import pytest

from tests.linting import check, fix, lint, snippet


@pytest.mark.parametrize(
    ("before", "after", "is_safe"),
    [
        ("a is b'x'", "a == b'x'", True),
        ("a is  not f'{b}'", "a != f'{b}'", True),
        ("a < b is 'x' is not None", "a < b == 'x' is not None", True),
        ("a is('x')", "a ==('x')", True),
        ("torch.eye(1).device is 'cpu'", "torch.eye(1).device.type == 'cpu'", False),
        ("args.device is 'cpu'", "str(args.device) == 'cpu'", False),
        ("args.device is 'cuda'", "str(args.device).partition(\":\")[0] == 'cuda'", False),
        ("a.device is not 'cuda:0'", "str(a.device) != 'cuda:0'", False),
        ("a is 'x' + 'y'", "a == 'x' + 'y'", True),
        ("MODE = 'x'\ndef f(a): return a is MODE", "MODE = 'x'\ndef f(a): return a == MODE", False),
        ("class K:\n A = 'x'\nb is K.A", "class K:\n A = 'x'\nb == K.A", False),
        ("def f(a: str, b: str): return a is b", "def f(a: str, b: str): return a == b", False),
        ("def f(a: str, b): return a is b.name", "def f(a: str, b): return a == b.name", False),
    ],
)
def test_fix(before, after, is_safe):
    (found,) = lint(snippet(before), "TL401")
    assert found.fix.is_safe is is_safe
    assert fix(snippet(before), "TL401") == snippet(after)


@pytest.mark.parametrize(
    "code",
    [
        "type(a) is str",
        "'a is \"b\"'  # a is 'b'",
        "import enum\nclass Mode(str, enum.Enum):\n    A = 'a'\nb is Mode.A",
        "import enum\nclass Mode(enum.Enum):\n    A = 'a'\ndef f(b: str): return b is Mode.A",
        "def f(a: str = None): return a is None or a is True",
        "UNSET = object()\ndef f(a: str): return a is UNSET",
        "from acme import UNSET\ndef f(a: str): return a is UNSET",
        "MISSING = '<missing>'\ndef f(table):\n    found = table.get('k', MISSING)\n    return found is MISSING",
        "class A:\n    def __init__(self): self.mode = 'a'\n    def f(self, b): return b is self.mode",
    ],
)
def test_not_reported(code):
    check(code, "TL401")


@pytest.mark.parametrize(
    ("test", "rest", "after"),
    [
        ("w is 'auto'", "print(w, f'{w}')", "isinstance(w, str) and w == 'auto'"),
        ("v is 'auto'", "print(v, f'{v}')", "v == 'auto'"),
        ("w is 'auto'", "load(w.lower(), w)", "w == 'auto'"),
        ("w.mode is 'auto'", "load(w)", "w.mode == 'auto'"),
        ("w is 'auto'", "w * 2", "isinstance(w, str) and w == 'auto'"),
        ("w is 'auto'", "model.weights = w", "isinstance(w, str) and w == 'auto'"),
        ("w is b'auto'", "w[0]", "isinstance(w, bytes) and w == b'auto'"),
        ("'auto' is not w", "load(w)", "not isinstance(w, str) or 'auto' != w"),
        ("not w.scale is 'auto'", "w.scale.sum()", "not (isinstance(w.scale, str) and w.scale == 'auto')"),
        ("w['k'] is 'auto'", "v = w['k']; v.sum()", "isinstance(w['k'], str) and w['k'] == 'auto'"),
        ("w() is 'auto'", "w().sum()", "w() is 'auto'"),
    ],
)
def test_a_value_that_may_be_an_array_is_compared_only_if_it_is_a_string(test, rest, after):
    template = "def f(w):\n    same = {}\n    " + rest.replace("{", "{{").replace("}", "}}")
    assert fix(snippet(template.format(test)), "TL401", unsafe=False) == snippet(template.format(after))


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        ("def f(label): return label is 'neg'", "warning"),
        ("def f(line): return line.strip() is '_'", "warning"),
        ("def f(line): return line.strip() is 'neg'", "error"),
        ("def f(line):\n    label = line.split()[0]\n    return label is 'neg'", "error"),
        ("args = parser.parse_args()\nargs.mode is 'train'", "error"),
        ("def f(a, b): return a is f'{b}_id'", "error"),
        ("torch.eye(1).device.type is 'cpu'", "error"),
    ],
)
def test_it_is_an_error_when_a_string_is_seen_to_be_made_at_run_time(code, severity):
    assert [found.severity for found in lint(snippet(code), "TL401")] == [severity]


def test_the_safe_fix_of_a_parameter_still_takes_an_array_from_another_file():
    import numpy

    namespace = {}
    exec(fix("import numpy\ndef is_auto(w):\n    return w is 'auto'\n", "TL401", unsafe=False), namespace)
    assert namespace["is_auto"](numpy.array(["auto", "other"])) is False
    assert namespace["is_auto"]("AUTO".lower()) is True
