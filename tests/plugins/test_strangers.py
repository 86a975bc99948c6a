"""Nothing in a project that is linted can make torchlint run its code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import BUG, EXECUTABLE, torchlint, write
from tests.lsp.test_lifecycle import Client
from tests.plugins.samples import PLUGIN, importable, metadata

TRAP = f"open(__file__ + '.ran', 'w').close()\n{PLUGIN}"
PATH_OR_MODULE = ('"trap.py"', '["trap.py"]', '["trap"]', '["trap.NoPrintInForward"]', '{"trap.x" = "trap"}', '["."]')
WISHES = {"plugin": ["trap.py"], "plugins": ["trap.py"], "args": ["--plugin", "trap.py"]}


@pytest.fixture(autouse=True)
def _project(scratch):
    entry_point = '[project.entry-points."torchlint.rules"]\nacme = "trap"\n[tool.torchlint]\nsrc = ["."]\n'
    write({"a.py": f"import trap\n{BUG}", "pyproject.toml": entry_point})
    write(dict.fromkeys(("trap.py", "conftest.py", "setup.py", ".torchlint/rules.py", "torchlint_plugin.py"), TRAP))
    write(metadata(".", "trap") | metadata(".", "trap", "acme.egg-info"))
    yield
    assert list(scratch.rglob("*.ran")) == []


def test_no_key_loads_code():
    write({"torchlint.toml": "qqq = 1"})
    keys = torchlint().err.partition("the keys are ")[2].strip().split(", ")
    assert "select" in keys
    for key in (*keys, *WISHES):
        for value in PATH_OR_MODULE:
            write({"torchlint.toml": f"{key} = {value}"})
            done = torchlint("a.py", "--no-cache")
            assert done.status == 2 or key in keys
            assert "fault" not in done.err


@pytest.mark.parametrize("command", [[EXECUTABLE], [sys.executable, "-m", "torchlint"]])
def test_check_with_the_project_on_the_path(command):
    done = subprocess.run(command, env=os.environ | importable("."), capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr, "TL401" in done.stdout) == (1, "", True)


def test_the_server(scratch):
    write({"sub/torchlint.toml": 'plugin = ["../trap.py"]'})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([EXECUTABLE, "server"], env=os.environ | importable("."), **pipes) as process:
        client = Client(process)
        start = {"processId": None, "rootUri": scratch.as_uri(), "capabilities": {}, "initializationOptions": WISHES}
        client.ask("initialize", start)
        client.notify("workspace/didChangeConfiguration", {"settings": {"torchlint": WISHES, **WISHES}})
        whole = {"start": {"line": 0, "character": 0}, "end": {"line": 9, "character": 0}}
        offered = []
        for name in ("sub/b.py", "a.py"):
            document = {"uri": Path(name).absolute().as_uri(), "languageId": "python", "version": 1, "text": BUG}
            client.notify("textDocument/didOpen", {"textDocument": document})
            params = {"textDocument": document, "range": whole, "context": {"diagnostics": []}}
            offered.append(bool(client.ask("textDocument/codeAction", params)))
        assert offered == [False, True]
        client.ask("shutdown")
        assert client.exit() == 0
