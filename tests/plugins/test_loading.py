"""Where plugins come from, what is refused, and that the cache follows them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import found, spawn, torchlint, write
from tests.plugins.samples import NET, PLUGIN, REPORTED, importable, metadata

IMPORTING = PLUGIN.replace('"builtins.print"', "NAME")
NAMES = 'NAME = "builtins.print"\n'
OTHER_NAMES = 'NAME = "builtins.input"\n'


@pytest.fixture(autouse=True)
def _project(scratch):
    write({"net.py": NET})


def codes_from_command(*args, **variables):
    done = spawn("net.py", "--output-format", "json", *args, env=os.environ | variables)
    assert done.status in (0, 1), done.err
    return [finding["code"] for finding in json.loads(done.out)]


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("acme", {"acme/rule.py": f"from .names import NAME\n{IMPORTING}", "acme/names.py": NAMES}),
        ("acme", {"acme/rule.py": f"from names import NAME\n{IMPORTING}", "acme/names.py": NAMES}),
        ("acme", {"acme/__init__.py": NAMES, "acme/sub/__init__.py": f"from acme import NAME\n{IMPORTING}"}),
        ("acme", {"acme/rule.py": PLUGIN, "acme/all.py": "from rule import NoPrintInForward"}),
        ("acme", {"acme/rule.py": PLUGIN, **dict.fromkeys(("acme/test_rule.py", "acme/setup.py"), "1 / 0")}),
        ("acme", {"acme/all.py": "from .sub.rule import NoPrintInForward", "acme/sub/rule.py": PLUGIN}),
        ("acme", {"acme/all.py": "from sub.rule import NoPrintInForward", "acme/sub/rule.py": PLUGIN}),
        ("acme", {"acme/rule.py": PLUGIN, "acme/data/a.py": "1 / 0", "acme/tests/a.py": PLUGIN}),
        ("acme/rule.py", {"acme/rule.py": f"from .names import NAME\n{IMPORTING}", "acme/names.py": NAMES}),
        ("my rules/json.py", {"my rules/json.py": f"import json\njson.dumps\n{PLUGIN}"}),
        ("my-rules.v2.py", {"my-rules.v2.py": PLUGIN}),
        ("rule.py", {"rule.py": PLUGIN.replace("(Rule)", "(Base)").replace("\n\n\n", "\nclass Base(Rule): ...\n")}),
    ],
)
def test_layouts(path, files):
    write(files)
    assert found("net.py", "--plugin", path, "--plugin", path) == REPORTED
    assert not list(Path().rglob("__pycache__"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("ACME001", "TL901", "the code 'TL901' must be capitals and then digits"),
        ("ACME001", "TORCH1", "not start with TL or TOR"),
        ("ACME001", "acme001", "must be capitals"),
        ("ACME001", "ACME", "must be capitals"),
        ('"ACME001"', "1", "the code 1 must be"),
        ('code = "ACME001"', "", "in `NoPrintInForward`, there is no `code`"),
        ('001"', '001"; severity = "error"', "`severity` must be `Severity.ERROR` or"),
        ('001"', '001"; starts_from = "print"', "`starts_from` must be a selector"),
        ('001"', '001"; from torchlint.api import calls_to; starts_from = calls_to(["a"])', "expected a name such as"),
        ('001"', '001"; from torchlint.api import calls_to; starts_from = calls_to("load")', "'load' is no builtin"),
        ('001"', '001"; from torchlint.api import calls_to; calls_to("torch.Tensor.item")', "`method_calls('item')`"),
        ("visit_Call(self, node", "leave_Call(self, original, updated", "passing edits from `self.edit`"),
        ("visit_Call", "visit_Constant", "nodes.html. Use `Integer`, `Float` or `SimpleString`"),
        ("visit_Call", "visit_Starred", "`Starred` is a node of `ast`, and rules visit libcst's"),
        ("visit_Call", "visit_call", "did you mean `visit_Call`?"),
        ("NoPrintInForward", "StringIdentity", "is named `string-identity`, which already means TL401"),
        ("(Rule)", "", "it has no subclass of `torchlint.api.Rule`"),
        ("import libcst", "import missing", "No module named 'missing' (at rule.py:1)"),
        ("(Rule):", "(Rule)", "SyntaxError: expected ':' (at rule.py:5)"),
        ("import libcst as cst", "raise SystemExit", "SystemExit (at rule.py:1)"),
    ],
)
def test_what_cannot_be_loaded_is_named(old, new, cause):
    write({"rule.py": PLUGIN.replace(old, new)})
    done = torchlint("--plugin", "rule.py")
    assert (done.status, done.out) == (2, "")
    assert done.err.startswith("error: cannot load the plugin rule.py: ")
    assert cause in done.err
    assert "fault in torchlint" not in done.err


def test_a_code_that_is_taken_and_a_path_that_is_missing():
    write({"a.py": PLUGIN, "b.py": PLUGIN.replace("NoPrint", "Print")})
    done = torchlint("--plugin", "a.py", "--plugin", "b.py")
    assert "plugin b.py: `PrintInForward` has the code ACME001, as has no-print-in-forward of a.py" in done.err
    assert "'c.py' does not exist" in torchlint("rule", "--plugin", "c.py").err


def test_rules_in_a_subfolder_that_is_no_package():
    write({"acme/rule.py": PLUGIN, "acme/sub/more.py": PLUGIN.replace("001", "002")})
    done = torchlint("--plugin", "acme")
    assert done.status == 2
    assert f"the rules in {Path('sub/more.py')} are not loaded: add an `__init__.py` to sub" in done.err


def test_a_copy_that_is_installed(monkeypatch):
    write({"site/acme_rules.py": PLUGIN, "rule.py": PLUGIN, **metadata("site", "acme_rules")})
    monkeypatch.syspath_prepend("site")
    assert "acme_rules 1.0, which is installed. If that is a copy, drop" in torchlint("--plugin", "rule.py").err


def test_a_setting_for_plugins_points_to_the_ways_that_work():
    write({"torchlint.toml": 'plugins = ["acme"]'})
    assert "pass `--plugin PATH`, or install a package with a `torchlint.rules` entry point" in torchlint().err


@pytest.mark.parametrize("value", ["acme_rules", "acme_rules.printing"])
def test_an_installed_package_also_named_by_path_runs_once(monkeypatch, value):
    write({"site/acme_rules/__init__.py": "", "site/acme_rules/printing.py": PLUGIN, **metadata("site", value)})
    write(metadata("site", value, "acme_rules.egg-info"))
    monkeypatch.syspath_prepend("site")
    assert found("net.py") == found("net.py", "--plugin", "site/acme_rules") == REPORTED


@pytest.mark.parametrize(
    ("value", "cause"), [("acme_gone", "No module named 'acme_gone'"), ("acme:Rule", "must name a module or a package")]
)
def test_a_broken_installation_is_named(monkeypatch, value, cause):
    write(metadata("site", value))
    monkeypatch.syspath_prepend("site")
    done = torchlint()
    assert (done.status, cause in done.err) == (2, True)
    assert "cannot load the plugin acme_rules 1.0: " in done.err


def test_the_cache_follows_an_edit_that_keeps_size_and_time():
    write({"acme/rule.py": f"from .names import NAME\n{IMPORTING}", "acme/names.py": NAMES})
    before = Path("acme/names.py").stat()
    assert found("net.py", "--plugin", "acme") == REPORTED
    write({"acme/names.py": OTHER_NAMES})
    os.utime("acme/names.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found("net.py", "--plugin", "acme") == []


@pytest.mark.parametrize("path", ["acme", "acme/rule.py"])
def test_the_cache_follows_a_data_file(path):
    reading = "import pathlib\nNAME = pathlib.Path(__file__).with_name('name.txt').read_text()\n"
    write({"acme/rule.py": reading + IMPORTING, "acme/name.txt": "input"})
    assert found("net.py", "--plugin", path) == []
    write({"acme/name.txt": "print"})
    assert found("net.py", "--plugin", path) == REPORTED


def test_the_cache_follows_a_neighbour_that_is_imported_late():
    late = IMPORTING.replace("        if self", "        from .names import NAME\n        if self")
    write({"rule.py": late, "names.py": NAMES})
    assert found("net.py", "--plugin", "rule.py") == REPORTED
    write({"names.py": OTHER_NAMES})
    assert found("net.py", "--plugin", "rule.py") == []


def test_the_cache_follows_a_module_that_an_installed_plugin_imports():
    """The code lies apart from the metadata, as after an editable install."""
    write({"src/acme_rules.py": f"from acme_names import NAME\n{IMPORTING}", "src/acme_names.py": NAMES})
    write(metadata("site", "acme_rules"))
    assert codes_from_command(**importable("site", "src")) == ["ACME001"]
    write({"src/acme_names.py": OTHER_NAMES})
    assert codes_from_command(**importable("site", "src")) == []


def test_looking_for_plugins_imports_nothing_heavy():
    script = "import sys, torchlint.plugins as p; p.loaded(); print({'libcst', 'importlib.metadata'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
