import sys
import types

import pytest

TEMPLATE = """\
import copy, dataclasses, functools, random, threading
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

{top}

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        {init}

    def forward(self, x{more}):
        {forward}

def make():
    return Model(), {inputs}
"""


@pytest.fixture
def model_source():
    """A small model around the given lines."""

    def build(top="", init="", forward="return self.linear(x)", inputs="(torch.randn(3, 4),)", more=""):
        init, forward = (lines.replace("\n", "\n" + " " * 8) for lines in (init, forward))
        return TEMPLATE.format(top=top, init=init, forward=forward, inputs=inputs, more=more and f", {more}")

    return build


@pytest.fixture
def load_source(tmp_path, monkeypatch):
    """Import some source from a file of its own."""

    def load(source):
        path = tmp_path / f"probed_{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text(source)
        module = types.ModuleType(path.stem)
        module.__file__ = str(path)
        monkeypatch.setitem(sys.modules, path.stem, module)
        exec(compile(source, path, "exec"), vars(module))
        return module

    return load


@pytest.fixture
def probe(load_source):
    """Run one check on the `make` of some source, in this process."""
    import torch

    from torchlint.probe.records import Check
    from torchlint.probe.worker.running import run_checks
    from torchlint.probe.worker.subject import Subject

    def run(source, check, device="meta"):
        module = load_source(source)
        subject = Subject(module.make, torch.device(device), lambda step: None)
        [(_, outcome)] = run_checks(subject, [Check(check)])
        assert outcome.finished, outcome
        assert all(problem.site.filename == module.__file__ for problem in outcome.problems), outcome
        return outcome

    return run
