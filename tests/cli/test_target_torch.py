"""The target that a project declares, and TorchFix's codes."""

import json

import pytest

from tests.command import torchlint, write

pytestmark = pytest.mark.usefixtures("scratch")

LOAD = "import torch\ntorch.load(path)\n"


def codes(*args):
    return [found["code"] for found in json.loads(torchlint("--output-format", "json", *args).out)]


def test_a_setting_wins_over_the_declaration():
    write({"requirements.txt": "torch>=2.1", "src/model.py": LOAD})
    assert codes() == ["TL105"]
    assert codes("--isolated") == codes("--target-torch", "2.6") == []
    write({"torchlint.toml": 'target-torch = "2.6"'})
    assert codes() == []


def test_each_project_has_its_own_target():
    write({"a/requirements.txt": "torch>=2.1", "a/m.py": LOAD, "b/requirements.txt": "torch>=2.6", "b/m.py": LOAD})
    assert codes() == codes("a") == ["TL105"]


def test_a_changed_declaration_takes_effect():
    write({"requirements.txt": "torch>=2.1", "model.py": LOAD})
    assert codes() == ["TL105"]
    write({"requirements.txt": "torch>=2.6"})
    assert codes() == []


def test_torchfix_codes_select_ignore_and_suppress():
    calls = ("solve(b, a)", "norm(a)", "qr(a)", "qr(a)  # noqa: TOR101")
    write({"model.py": "import torch\n" + "".join(f"x = torch.{call}\n" for call in calls)})
    assert codes("--select", "TOR001,TOR203") == ["TL701"]
    assert codes("--select", "TOR1") == ["TL707", "TL702"]
    assert codes("--ignore", "TOR101") == ["TL701"]
