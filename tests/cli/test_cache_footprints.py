"""An importer is linted again after an edit to what it has seen of a file, and only then."""

import pytest

from tests.command import findings, found, write
from torchlint.workspace import project as disk

pytestmark = pytest.mark.usefixtures("scratch")

BASE = """\
import torch
from torch import nn

SIZE = 3

class Base(nn.Module):
    def describe(self):
        return "unrelated"

    def __init__(self):
        super().__init__()
        self.width = 3

    def ramp(self):
        return torch.arange(SIZE)
"""
HEIR = """\
from base import Base
class Net(Base):
    def forward(self, x):
        return x + self.ramp()
"""


def edit(old, new):
    assert old in BASE
    write({"base.py": BASE.replace(old, new)})


@pytest.fixture(autouse=True)
def project(scratch):
    write({"base.py": BASE, "net.py": HEIR, "other.py": HEIR.replace("Net", "Other")})


def test_an_edit_to_an_unseen_body_spares_the_importer(linted):
    write({"net.py": HEIR.replace("x + self.ramp()", "x + self.ramp().to(x.device)"), "other.py": ""})
    assert found() == []
    for statement in ("return 1", "value = 2\n        return value"):
        linted.clear()
        edit('return "unrelated"', statement)
        assert found() == []
        assert linted == ["base.py"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("torch.arange(SIZE)", "torch.arange(SIZE).to(self.device)"),
        ("torch.arange(SIZE)", "SIZE"),
        ('return "unrelated"', "self.ramp = lambda: 1"),
        ('return "unrelated"', 'setattr(self, "ramp", lambda: 1)'),
        ('return "unrelated"', "global torch\n        torch = None"),
        ('return "unrelated"', "moved = 1\n        return moved"),
        ("    def ramp", "    @property\n    def ramp"),
        ("import torch\n", "import numpy as torch\n"),
    ],
)
def test_the_cache_follows_an_edit_that_changes_the_findings(old, new):
    """Both importers must notice, though the second has found the base's index filled by the first."""
    before = findings()
    edit(old, new)
    assert findings() == findings("--no-cache") != before


def test_a_file_that_no_longer_parses_is_not_taken_as_unchanged():
    findings()
    edit('return "unrelated"', "return (")
    assert findings() == findings("--no-cache")


TABLE = """\
from torch import nn

class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = {}

    def describe(self):
        return self.table
"""
READER = """\
from base import Base
class Net(Base):
    def forward(self, x):
        return x if x.device == self.table["device"] else -x
"""


@pytest.mark.parametrize(
    ("statement", "relinted", "reported"),
    [
        ("return self.table or None", ["base.py"], []),
        ('self.table["device"] = "cpu"', ["base.py", "net.py"], ["net.py:4 TL409"]),
    ],
)
def test_a_new_read_of_an_attribute_matters_only_if_it_may_write(statement, relinted, reported, linted):
    write({"base.py": TABLE, "net.py": READER, "other.py": ""})
    assert found() == []
    linted.clear()
    write({"base.py": TABLE.replace("return self.table", statement)})
    assert (found(), sorted(linted)) == (reported, relinted)


LAYERS = """\
from torch import nn

def describe():
    return "unrelated"

def project(x):
    return x
"""
CALLER = """\
from torch import nn
from layers import project
class Net(nn.Module):
    def forward(self, x):
        return project(x)
"""


def test_a_fact_outlives_only_the_edits_that_it_has_not_seen(monkeypatch):
    write({"layers.py": LAYERS, "net.py": CALLER, "other.py": ""})
    assert found() == []
    subjects, work_out = [], disk._work_out
    monkeypatch.setattr(disk, "_work_out", lambda asked, seen: subjects.append(asked.subject) or work_out(asked, seen))
    write({"layers.py": LAYERS.replace('"unrelated"', "1")})
    assert found() == []
    assert set(subjects) == {None}
    write({"layers.py": LAYERS.replace("return x", "return nn.Linear(3, 3)(x)")})
    assert found() == found("--no-cache") == ["layers.py:7 TL205", "net.py:5 TL504"]
    assert "project" in subjects


def test_a_subclass_is_spared_a_read_that_its_base_has_made_before(linted):
    base = BASE.replace("SIZE)", "self.width)")
    write({"base.py": base, "net.py": HEIR.replace("self.ramp()", "self.depth"), "other.py": ""})
    assert found() == ["net.py:4 TL510"]
    linted.clear()
    write({"base.py": base.replace('"unrelated"', "self.width")})
    assert (found(), linted) == (["net.py:4 TL510"], ["base.py"])
