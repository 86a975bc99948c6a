"""Runs the installed command in a scratch folder."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from torchlint.cli import main
from torchlint.workspace.tasks import project_for

REPOSITORY = Path(__file__).parents[1]
EXECUTABLE = str(Path(sys.executable).with_name("torchlint"))

BUG = 'same = label is "neg"\n'
FIXED = 'same = label == "neg"\n'
UNSAFE_BUG = "x = 1  # torchlint: ignore[TL401] a reason\n"
"""With TL002 on."""
MODEL = """\
import torch

class Net(torch.nn.Module):
    def forward(self, x):
        mask = torch.ones(3)
        y = x.relu()
        return y * mask
"""


class Done(NamedTuple):
    status: int
    stdout: bytes
    err: str

    @property
    def out(self):
        return self.stdout.decode()


def spawn(*args, stdin=b"", **options):
    done = subprocess.run([EXECUTABLE, *args], input=stdin, capture_output=True, check=False, **options)
    return Done(done.returncode, done.stdout, done.stderr.decode())


def torchlint(*args, stdin=b""):
    """Calls the entry point in this process, which is quicker, unless TORCHLINT_TEST_SPAWN is set."""
    if os.environ.get("TORCHLINT_TEST_SPAWN"):
        return spawn(*args, stdin=stdin)
    return call(*args, stdin=stdin)


def call(*args, stdin=b""):
    project_for.cache_clear()
    result = CliRunner().invoke(main, args, input=stdin, catch_exceptions=False)
    return Done(result.exit_code, result.stdout_bytes, result.stderr)


def findings(*args, **options):
    done = torchlint("--output-format", "json", *args, **options)
    assert done.status in (0, 1), done.err
    return json.loads(done.out)


def found(*args, **options):
    """Each finding as `path:row CODE`."""
    return [
        f"{os.path.relpath(one['filename'])}:{one['location']['row']} {one['code']}"
        for one in findings(*args, **options)
    ]


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def read(name):
    return Path(name).read_bytes().decode()


def notebook(*sources, **metadata):
    """As Jupyter saves it. A dict among `sources` is a whole cell."""
    cells = [
        source
        if isinstance(source, dict)
        else {"cell_type": "code", "metadata": {}, "outputs": [], "source": source.splitlines(keepends=True)}
        for source in sources
    ]
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n"
