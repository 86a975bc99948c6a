import pytest

from tests.linting import check, fix, lint, snippet


@pytest.mark.parametrize(
    ("before", "after", "is_safe"),
    [
        ("a is b'x'", "a == b'x'", True),
        ("a is  not f'{b}'", "a != f'{b}'", True),
        ("a < b is 'x' is not None", "a < b == 'x' is not None", True),
        ("a is('x')", "a ==('x')", True),
        ("torch.eye(1).device is 'cpu'", "torch.eye(1).device.type == 'cpu'", True),
        ("args.device is 'cpu'", "str(args.device) == 'cpu'", True),
        ("args.device is 'cuda'", "str(args.device).partition(\":\")[0] == 'cuda'", True),
        ("a.device is not 'cuda:0'", "str(a.device) != 'cuda:0'", True),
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
