"""The page on plugins works from top to bottom, and so does the example."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.command import REPOSITORY, read, torchlint, write

PAGE = (REPOSITORY / "docs/plugins.md").read_text(encoding="utf-8")


def python(*args):
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run([sys.executable, *args], capture_output=True, text=True, env=environment, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_page():
    commands = 0
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE):
        if language != "console":
            write({block.partition("\n")[0].removeprefix("# "): block})
            continue
        for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*?)(?=^\$|\Z)", block, re.MULTILINE):
            program, *args = shlex.split(command)
            commands += 1
            if program == "python":
                python(*args)
            else:
                assert torchlint(*args).out == output
    assert commands == PAGE.count("\n$ ")
    assert Path("acme_rules/__init__.py").exists(), "the package would not build"
    assert read("pyproject.toml").partition("\n")[2] in (REPOSITORY / "examples/plugin/pyproject.toml").read_text()


def test_the_example():
    shutil.copytree(REPOSITORY / "examples/plugin", ".", dirs_exist_ok=True)
    python("-m", "pytest")
    assert torchlint("rule", "--plugin", "acme_rules", "ACME101").out.startswith("# downloaded-pickle")
