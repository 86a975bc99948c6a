"""The command and its processes. Each process spends seconds on importing torch, so few tests start one."""

import importlib
import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path

import psutil
import pytest
import torch
from click.testing import CliRunner

from torchlint.cli import main
from torchlint.probe.records import Check, Outcome, ProbeError, Target
from torchlint.probe.worker.loading import load_factory
from torchlint.probe.worker.running import require_device
from torchlint.probe.worker.subject import Subject


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, ["probe", *arguments], catch_exceptions=False)


def row_of(source, text):
    [row] = [row for row, line in enumerate(source.splitlines(), 1) if text in line]
    return row


def error_of(result):
    assert (result.exit_code, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    return line


def bare_environment(folder):
    venv.create(folder, symlinks=os.name != "nt")
    return next(Path(folder).glob("**/site-packages"))


def has_ended(pid):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def test_table_from_an_environment_that_has_only_torch(model_source):
    packages = bare_environment("env")
    for entry in Path(torch.__file__).parents[1].iterdir():
        if not entry.name.startswith(("libcst", "click", "psutil")) and "torchlint" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    top = (
        "import importlib.util, os\n"
        "assert not any(map(importlib.util.find_spec, ['torchlint', 'click', 'libcst', 'blame']))\n"
        "print('{\"error\": \"printed\"}'); os.write(1, b'\\xff' * 200_000)"
    )
    source = model_source(top, "self.act = lambda x: x", "ones = torch.ones(4)\nreturn x + ones")
    Path("my model.py").write_text(source)
    result = run("my model.py:make", "--python", "env")
    assert (result.exit_code, result.stderr) == (1, "")
    lines = result.stdout.splitlines()
    assert [line.split()[:2] for line in lines[:4]] == [
        ["pickle", "failed"],
        ["device", "failed"],
        ["registration", "passed"],
        ["eval", "passed"],
    ]
    assert f"  my model.py:{row_of(source, 'lambda')}: TL103 `model.act` breaks pickle and torch.save" in result.stdout
    assert f"    my model.py:{row_of(source, 'x + ones')}: they meet here" in lines
    assert lines[-1] == "2 passed, 2 failed"


def test_capture_targets_add_their_checks(model_source):
    Path("project").mkdir()
    Path("project/pyproject.toml").write_text('[tool.torchlint]\ncapture-targets = ["trace"]')
    Path("project/model.py").write_text(model_source(forward="return x / x.max()"))
    result = run("project/model.py:make", "--output-format", "json")
    assert result.exit_code == 0
    found = [(record["check"], record["status"]) for record in json.loads(result.stdout)]
    assert found == [(check, "passed") for check in ("pickle", "device", "registration", "eval", "trace")]


def test_several_targets_go_on_past_one_that_cannot_run(model_source):
    Path("good.py").write_text(model_source())
    Path("bad.py").write_text(model_source(forward="return self.linear(x).softmax(0)"))
    result = run("good.py:make", "absent.py:make", "bad.py:make", "--checks", "batch,finite")
    assert (result.exit_code, result.stderr) == (2, "error: absent.py:make: absent.py: no such file\n")
    lines = result.stdout.splitlines()
    assert [line for line in lines if line[:1].strip()] == [
        "good.py:make",
        "bad.py:make",
        "2 of 3 targets probed: 3 passed, 1 failed",
    ]
    assert lines[lines.index("bad.py:make") + 1].split()[:2] == ["batch", "failed"]


def test_json_names_the_target_only_when_there_are_several(monkeypatch):
    def failing_for_b(job, checks):
        outcome = Outcome.failed("no") if job.target == "b:make" else Outcome.passed("yes")
        return {check: outcome for check in Check if check in checks}

    monkeypatch.setattr(importlib.import_module("torchlint.cli.probe"), "run_probe", failing_for_b)
    single = json.loads(run("a:make", "--checks", "all", "--output-format", "json").stdout)
    assert [record["check"] for record in single] == [check.value for check in Check]
    assert list(single[0]) == ["check", "status", "message", "problems"]
    result = run("b:make", "a:make", "--checks", "eval", "--output-format", "json")
    found = [(record["target"], record["status"]) for record in json.loads(result.stdout)]
    assert (result.exit_code, found) == (1, [("b:make", "failed"), ("a:make", "passed")])


def test_a_wrong_setting():
    Path("torchlint.toml").write_text('capture-targets = ["trcae"]')
    Path("model.py").touch()
    assert "torchlint.toml" in error_of(run("model.py:make"))


def test_a_crash_in_one_check_keeps_the_others(model_source):
    top = "class Fatal:\n    def __reduce__(self):\n        import os; os.abort()"
    source = model_source(top, "self.fatal = Fatal()", "return F.dropout(x)")
    Path("größe.py").write_text(source)
    result = run("größe:make", "--checks", "eval,pickle", "--output-format", "json")
    assert result.exit_code == 1
    crashed, evaluated = json.loads(result.stdout)
    assert (crashed["check"], crashed["status"], crashed["message"]) == ("pickle", "inconclusive", "did not finish")
    assert crashed["problems"][0]["location"] == {"row": row_of(source, "abort")}
    assert crashed["problems"][0]["filename"] == str(Path("größe.py").resolve())
    assert evaluated["problems"] == [
        {
            "code": "TL505",
            "message": "`dropout` stays on after `eval()`",
            "filename": str(Path("größe.py").resolve()),
            "location": {"row": row_of(source, "F.dropout")},
            "related": [],
        }
    ]


HANGS = """\
import pathlib, subprocess, sys, time

def make():
    sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
    children = [subprocess.Popen(sleep), subprocess.Popen(sleep, start_new_session=ESCAPE)]
    pathlib.Path("pids.tmp").write_text(" ".join(str(child.pid) for child in children))
    pathlib.Path("pids.tmp").rename("pids")
    time.sleep(600)
"""


def test_the_time_limit_names_the_line_and_ends_grandchildren():
    Path("model.py").write_text(HANGS.replace("ESCAPE", "True"))
    assert error_of(run("model.py:make", "--timeout", "3")) == "error: `make` ran past --timeout (3 s) at model.py:8"
    assert all(has_ended(int(pid)) for pid in Path("pids").read_text().split())


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
def test_the_worker_does_not_outlive_the_command():
    Path("model.py").write_text(HANGS.replace("ESCAPE", str(sys.platform == "linux")))
    with subprocess.Popen([sys.executable, "-m", "torchlint", "probe", "model.py:make"]) as command:
        while not Path("pids").exists() and command.poll() is None:
            time.sleep(0.05)
        family = psutil.Process(command.pid).children(recursive=True)
        command.kill()
    assert len(family) >= 3
    assert all(has_ended(member.pid) for member in family)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to an ancestor")
@pytest.mark.parametrize("ending", ["os._exit(3)", "return torch.nn.ReLU(), (torch.ones(2),)"])
def test_a_detached_service_is_ended_and_a_bystander_is_not(ending):
    start = "os.system('env -i setsid sleep 600 >/dev/null 2>&1 & echo $! > pid')"
    Path("model.py").write_text(f"import os, torch\ndef make():\n    {start}\n    {ending}\n")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        run("model.py:make", "--checks", "eval")
        assert has_ended(int(Path("pid").read_text()))
        assert bystander.poll() is None


def test_a_factory_that_kills_its_process():
    Path("model.py").write_text("import os\ndef make():\n    print('out of luck', flush=True)\n    os._exit(0)\n")
    message = "error: `make` ended the process (exit status 0; its last output was: out of luck)"
    assert error_of(run("model.py:make")) == message


@pytest.mark.parametrize(
    ("stand_in", "message"),
    [
        (None, "install torchlint's `torch` extra, or pass --python"),
        ("raise OSError('libcudnn.so is missing')", "cannot import torch: OSError: libcudnn.so is missing"),
        ("__version__ = '1.13'", "needs torch 2.4 or later"),
        ("import os; os._exit(7)", "ended the process (exit status 7)"),
    ],
)
def test_an_environment_without_a_working_torch(stand_in, message):
    packages = bare_environment("env")
    if stand_in:
        (packages / "torch.py").write_text(stand_in)
    Path("model.py").touch()
    assert message in error_of(run("model.py:make", "--python", "env"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.py"], "`model.py` is not a target"),
        (["model.py:make()"], "is not a target"),
        (["folder/model:make"], "is not a target"),
        (["absent.py:make"], "absent.py: no such file"),
        (["model.py:make", "--python", "absent"], "`absent` is neither a Python interpreter nor an environment"),
        (["model.py:make", "--checks", "pickel"], "did you mean `pickle`?"),
        (["model.py:make", "--checks", ","], "name at least one"),
        (["model.py:make", "--timeout", "0"], "a positive number"),
    ],
)
def test_wrong_calls(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.fixture
def load(monkeypatch):
    """Load a target as the worker does, and undo what that does to this process."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "argv", sys.argv[:])
    before = set(sys.modules)
    yield lambda target: load_factory(Target.parse(target))
    for name in set(sys.modules) - before:
        if str(vars(sys.modules[name]).get("__file__")).startswith(str(Path.cwd())):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("raise ValueError('no data')", r"`make` raised ValueError \(no data\) at sample.py:3$"),
        ("raise SystemExit(3)", r"`make` raised SystemExit \(3\) at sample.py:3$"),
        ("return torch.nn.ReLU()", r"must return \(model, example_inputs\), not ReLU"),
        ("return abs, ()", "must be a torch.nn.Module"),
        ("return torch.nn.ReLU(), torch.ones(1)", r"must be a tuple or a dict of keywords, not Tensor"),
        (
            "return torch.nn.Linear(2, 2), (torch.ones(3),)",
            "the forward pass on the example inputs raised RuntimeError",
        ),
        ("pass\nimport absent_package", "importing sample.py raised ModuleNotFoundError .* at sample.py:4$"),
        ("return (", "importing sample.py raised SyntaxError .*line 3"),
        ("pass\nmake = lambda size: 0", "must be a function that needs no arguments"),
        ("pass\nmaker = make; del make", "sample.py has no `make`; did you mean `maker`"),
    ],
)
def test_wrong_factories(load, body, message):
    Path("sample.py").write_text(f"import torch\ndef make():\n    {body}\n")
    with pytest.raises(ProbeError, match=message):
        Subject(load("sample.py:make"), torch.device("meta"), lambda step: None).warm_up()


def test_a_module_that_does_not_exist(load):
    with pytest.raises(ProbeError, match=r"no module `absent\.model`"):
        load("absent.model:make")


def test_a_device_that_does_not_exist():
    with pytest.raises(ProbeError, match="cannot use the device `abacus`"):
        require_device("abacus")


def test_a_file_in_a_package_keeps_its_name_and_relative_imports(load):
    package = Path("src/probed_package")
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("SIZE = 4")
    (package / "model.py").write_text("from . import SIZE\ndef make():\n    return __name__, SIZE")
    assert load("src/probed_package/model.py:make")() == ("probed_package.model", 4)


def test_a_file_named_like_a_standard_module_does_not_replace_it(load):
    Path("json.py").write_text("def make():\n    return 4")
    assert load("json.py:make")() == 4
    assert sys.modules["json"] is json
