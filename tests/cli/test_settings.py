import pytest

from tests.command import (
    BUG,
    UNSAFE_BUG,
    findings,
    found,
    read,
    torchlint,
    write,
)
from torchlint.config.options import CaptureTarget
from torchlint.config.patterns import Patterns
from torchlint.workspace.settings_lookup import SettingsLookup

pytestmark = pytest.mark.usefixtures("scratch")

IGNORE = 'ignore = ["TL401"]\n'


def test_the_nearest_file_applies_and_the_command_line_wins():
    write(
        {
            "pyproject.toml": f"[tool.torchlint]\n{IGNORE}",
            "a.py": BUG,
            "other/pyproject.toml": "[not even TOML",
            "other/a.py": BUG,
            "own/torchlint.toml": "",
            "own/pyproject.toml": f"[tool.torchlint]\n{IGNORE}",
            "own/deep/a.py": BUG,
        }
    )
    assert found() == found("own/deep/a.py") == ["own/deep/a.py:1 TL401"]
    assert len(found("--isolated")) == len(found("--select", "TL4")) == len(found("--extend-select", "TL401")) == 3
    assert found("--config", "pyproject.toml") == []
    assert len(found("--config", "own/torchlint.toml")) == 3


@pytest.mark.parametrize(
    "content",
    [
        'extend-select = ["TL002"]\nignore = ["TL401"]\n',
        '\ufeffextend-select = ["TL002"]\r\nignore = ["TL401"]\r\n',
        'extend-select = ["TL002"]\nignore = ["TL401"]'.encode("utf-16"),
        'extend_select = "tl002"\nignore = "TL2, string_identity"',
        'select = "ALL"\n[per_file_ignores]\n"*.py" = "tl4"',
    ],
)
def test_spellings_of_a_settings_file(content):
    write({"torchlint.toml": content, "a.py": BUG + "x = 1  # torchlint: ignore[TL202]\n"})
    assert found("--extend-select", "TL202") == ["a.py:2 TL002"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("selct = []", "`selct`: unknown key; did you mean `select`?"),
        ('select = ["TL4001"]', "`select`: unknown rule `TL4001`; did you mean `TL401`?"),
        ("select = [401]", "`select`: expected a list of strings"),
        ("extend_select = []\nextend-select = []", "set twice"),
        ('unsafe-fixes = "false"', "`unsafe-fixes`: expected true or false"),
        ("target-torch = 2.10", "put the version in quotes"),
        ('capture-targets = ["tracing"]', "did you mean `trace`?"),
        ('module-bases = ["Base"]', "with its module"),
        ("max-file-size = true", "expected a number of bytes"),
        ('src = ["scr"]', "no folder `scr`"),
        ('per-file-ignores = ["a"]', "expected a table"),
        ('per-file-ignores = { a.py = ["TL2"] }', "in quotes"),
        ("[tool.torchlint.lint]", "out of this table"),
        ("select = [", "invalid TOML"),
    ],
)
def test_wrong_settings(scratch, content, message):
    write({"pyproject.toml": f"[tool.torchlint]\n{content}", "a.py": BUG})
    done = torchlint("--fix")
    assert (done.status, read("a.py")) == (2, BUG)
    assert done.err.startswith(f"error: {scratch / 'pyproject.toml'}: ")
    assert message in done.err


@pytest.mark.parametrize("table", ["tool.torch-lint", "tool.TorchLint", "torchlint", "tools.torchlint"])
def test_a_misspelt_table_is_not_passed_over(table):
    write({"pyproject.toml": f"[{table}]\n{IGNORE}"})
    assert "did you mean the table [tool.torchlint]?" in torchlint().err


def test_per_file_ignores():
    ignores = '[per-file-ignores]\n"tests" = ["TL4"]\n"old_*.py" = ["TL401"]\n"!{src,tests}/**" = ["ALL"]'
    write({"torchlint.toml": ignores} | dict.fromkeys(["tests/x/a.py", "src/old_a.py", "src/a.py", "b.py"], BUG))
    assert found() == ["src/a.py:1 TL401"]


@pytest.mark.parametrize(
    ("pattern", "matches"),
    {
        "b.py": True,
        "a/*.py": True,
        "./a/x/": True,
        "a\\x": True,
        "**/a/**/x/b.py": True,
        "x/b.py": False,
        "work[1]": False,
        "": False,
    }.items(),
)
def test_patterns(pattern, matches):
    assert Patterns([pattern], "/work[1]").match_within("/work[1]/a/x/b.py") is matches


def test_fix_settings():
    write({"torchlint.toml": 'select = "ALL"\nunsafe-fixes = true\nunfixable = ["TL4"]', "a.py": BUG + UNSAFE_BUG})
    assert found("--fix", "--no-unsafe-fixes") == ["a.py:1 TL401", "a.py:2 TL002"]
    assert [one["fix"] for one in findings("--fix")] == [None]
    assert read("a.py") == BUG + "x = 1\n"


@pytest.mark.parametrize(("size", "code"), [("1024", "TL001"), ('"1 KB"', "TL001"), ('"1.5kb"', "TL401")])
def test_max_file_size(size, code):
    write({"torchlint.toml": f"max-file-size = {size}", "a.py": BUG + "#" * 1024})
    assert found() == [f"a.py:1 {code}"]


@pytest.mark.parametrize("setting", ['module-bases = ["acme.Base"]', 'src = ["libs/*"]'])
def test_settings_that_make_a_class_a_module(setting):
    source = (
        "import acme, torch\n"
        "def project(x): return torch.nn.Linear(3, 3)(x)\n"
        "class Net(acme.Base):\n"
        "    def forward(self, x): return project(x)\n"
    )
    write({"app/net.py": source, "libs/one/acme.py": "import torch\nclass Base(torch.nn.Module): pass\n"})
    assert found("app", "--select", "TL504") == []
    write({"torchlint.toml": setting})
    assert found("app", "--select", "TL504") == ["app/net.py:2 TL504"]


def test_settings_reach_the_rules(scratch):
    write({"torchlint.toml": 'target-torch = "2.10.1"\ncapture-targets = "Trace"\ncache-dir = "out/cache"'})
    path = str(scratch / "a.py")
    settings = SettingsLookup().for_file(path)
    assert settings.cache_dir == scratch / "out/cache"
    assert settings.options_for(path).capture_targets == {CaptureTarget.TRACE}
    assert settings.options_for(path).target_torch == (2, 10)
    assert SettingsLookup({"target-torch": "1.13"}).for_file(path).options_for(path).target_torch == (1, 13)
