import pytest

from scripts.no_project import NoProject
from torchlint.config.options import LintOptions
from torchlint.config.selection import Catalog, RuleInfo
from torchlint.engine.fixing import fix
from torchlint.engine.linting import lint
from torchlint.engine.suppression import Suppressions
from torchlint.findings import Edit, Finding, Fix, Severity
from torchlint.source.documents import Document
from torchlint.source.outline import Outline
from torchlint.source.text import Span

OPTIONS = LintOptions(frozenset({"TL001", "TL002", "TL201", "TL401"}))
BUG = 'a is "b"'
IGNORE = "# torchlint: ignore[TL401]"


def reported(text):
    return lint(Document.script(text), "a.py", OPTIONS, NoProject()).diagnostics


def fixed(text):
    outcome = fix(Document.script(text), "a.py", OPTIONS, NoProject(), unsafe=True)
    assert not outcome.after.faults
    return outcome.document.text


@pytest.mark.parametrize(
    "text",
    [
        f"{BUG}  {IGNORE} interned on purpose",
        f"{BUG}  #TorchLint:ignore[ tl202 , string-identity ]",
        f"{BUG}  # type: ignore  {IGNORE}",
        f"{BUG}  # torchlint: ignore",
        f"{BUG}  # noqa",
        f"{BUG}  # NOQA:E501,TL401 why",
        f"{BUG}  # noqa: E501 TL4",
        f"f(  {IGNORE}\n  {BUG},\n)",
        f"f(\n  {BUG},\n)  # noqa: TL401",
        f"f(\n  {IGNORE}\n  {BUG},\n)",
        f"x = {BUG}, '''\n'''  {IGNORE}",
        f"{IGNORE}\r\n\r\n# more\r\n{BUG}",
        f"{IGNORE}\n@decorator\ndef f(x={BUG}): pass",
        f"@decorator({BUG})\nclass A:  {IGNORE}\n  pass",
        f"if x:\n  pass\n{IGNORE}\nelif {BUG}:\n  pass",
        f"{BUG}\n# torchlint: file-ignore[TL4]",
        f"# flake8: noqa\n{BUG}\nx = 1  {IGNORE}",
        f"{BUG}\n  #FLAKE8 : NoQA",
        f"# flake8: noqa: E501, TL401\n{BUG}",
        f"# ruff: noqa: TL401\n{BUG}",
        "# flake8: noqa: E501, TOR101",
        "x = 1  # noqa",
        "x = 1  # noqa: E501, TOR101",
        "x = 1  # torchlint: ignore[TL202]",
        "x = 1  # torchlint: ignore[TL401, TL002]",
    ],
)
def test_quiet_and_never_fixed(text):
    assert reported(text) == []
    assert fixed(text) == text


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (f"{BUG}  # noqa: E501", "TL401"),
        (f"{BUG}  # noqa: some-other-rule", "TL401"),
        (f"{BUG}  # noqable", "TL401"),
        (f"{BUG}, '{IGNORE}'", "TL401"),
        (f"# noqa\n{BUG}", "TL401"),
        (f"# flake8: noqa: E501\n{BUG}", "TL401"),
        (f"# flake8: noqa: TL201\n{BUG}", "TL002 TL401"),
        (f"x = 1  # flake8: noqa\n{BUG}", "TL401"),
        (f"# ruff: noqa\n{BUG}", "TL401"),
        (f"x = 1  {IGNORE}\n{BUG}", "TL002 TL401"),
        (f"{BUG}\n{IGNORE}", "TL401 TL002"),
        (f"{IGNORE}\ndef f():\n  {BUG}", "TL002 TL401"),
        (f"if x:  {IGNORE}\n  {BUG}", "TL002 TL401"),
        (f"{BUG}  # torchlint: ignore[TL4011]", "TL401 TL002"),
        (f"{BUG}  # torchlint: ignore[TL401", "TL401 TL002"),
        (f"{BUG}  # torchlint: ignore (TL201)", "TL401 TL002"),
        (f"{BUG}  # torchlint: ignore[]", "TL401 TL002"),
        (f"{BUG}  # torchlint: disable=TL401", "TL401 TL002"),
    ],
)
def test_reported(text, codes):
    assert [diagnostic.code for diagnostic in reported(text)] == codes.split()


@pytest.mark.parametrize(
    ("text", "after"),
    [
        (f"x = 1  {IGNORE} why\r\n", "x = 1\r\n"),
        (f"if x:\n  {IGNORE}\n  y = 1\n", "if x:\n  y = 1\n"),
        (f"x = 1  {IGNORE}  # type: ignore", "x = 1  # type: ignore"),
        (f"x = 1  # type: ignore  {IGNORE}", "x = 1  # type: ignore"),
        (f"\\\n{IGNORE}\n", f"\\\n{IGNORE}\n"),
        ("x = 1  # noqa: TL401, E501", "x = 1  # noqa: E501"),
        (f"{BUG}  # torchlint: ignore[TL201,TL401] why", f"{BUG}  {IGNORE} why"),
    ],
)
def test_unused_suppressions_are_removed(text, after):
    assert fixed(text) == after


CATALOG = Catalog(RuleInfo(code, code.lower(), "", "", "error", False, ["TOR101"]) for code in ("TL702", "TL707"))


def finding(code, offset, fix=None):
    return Finding(code, "", Severity.ERROR, "", "", Span(offset, offset + 1), fix=fix)


@pytest.mark.parametrize("alias", ["TOR101", "tor1"])
def test_a_torchfix_code_may_mean_several_rules(alias):
    suppressions = Suppressions(Outline(f"x  # noqa: {alias}"), CATALOG)
    assert suppressions.filter([finding("TL702", 0), finding("TL707", 0)]) == []


def test_no_fix_comes_between_a_comment_and_its_statement():
    text = "# torchlint: ignore[TL702]\nx"
    start = text.index("\nx") + 1
    other = finding("TL707", start, Fix.safe("Import", Edit(Span(start, start), "import a\n")))
    (kept,) = Suppressions(Outline(text), CATALOG).filter([finding("TL702", start), other])
    assert (kept.code, kept.fix) == ("TL707", None)
