"""The target that a project declares, and TorchFix's codes."""

import json
from pathlib import Path

import pytest

from tests.command import torchlint, write
from torchlint.workspace.declared_torch import DeclaredTorch

pytestmark = pytest.mark.usefixtures("scratch")

LOAD = "import torch\ntorch.load(path)\n"
POETRY = "[tool.poetry.dependencies]\ntorch = "


def codes(*args):
    return [found["code"] for found in json.loads(torchlint("--output-format", "json", *args).out)]


@pytest.mark.parametrize(
    ("files", "oldest"),
    [
        ({"pyproject.toml": '[project]\ndependencies = ["torchvision>=0.9", "Torch[opt] >=2.1.2, <3"]'}, (2, 1)),
        ({"pyproject.toml": '[project.optional-dependencies]\na = ["torch>=2.4"]\nb = ["torch~=2.10"]'}, (2, 4)),
        ({"pyproject.toml": '[dependency-groups]\na = [{include-group = "b"}, "torch==2.2.*"]'}, (2, 2)),
        ({"pyproject.toml": '[project]\ndependencies = ["torch>=2"]', "requirements.txt": "torch==2.8.0"}, (2, 0)),
        ({"pyproject.toml": '[project]\ndependencies = ["torch"]', "requirements.txt": "torch==2.8.0"}, (2, 8)),
        ({"pyproject.toml": POETRY + '"^1.13.1"'}, (1, 13)),
        ({"pyproject.toml": POETRY + '[{version = "<3, >= 2.2"}, {version = "2.0.1"}]'}, (2, 0)),
        ({"pyproject.toml": POETRY + '"< 2.4"'}, None),
        ({"setup.cfg": "[options]\ninstall_requires =\n  numpy\n  torch>1.12  # 50%\n"}, (1, 12)),
        ({"setup.cfg": "[options.extras_require]\npt = numpy; torch>=1.9\n"}, (1, 9)),
        ({"requirements.txt": "# torch==1.0\ntorch==2.1.0+cu118 \\\n  --hash=sha256:00\ntorch-geometric==1.4"}, (2, 1)),
        ({"requirements.txt": "torch>=2.2; python_version>'3.11'\ntorch>=1.13; python_version<='3.11'"}, (1, 13)),
        ({"requirements.txt": "-r deps/a.txt", "deps/a.txt": "-r ../requirements.txt\ntorch>=2.3"}, (2, 3)),
        ({"requirements-gpu.txt": "torch>=2.3", "requirements_cpu.txt": "torch>=2.1"}, (2, 1)),
        ({"requirements.txt": "torch>=2.3".encode("utf-16")}, (2, 3)),
        ({"requirements.txt": "torch<2.4,!=2.0\ntorch @ file:///torch-1.0.whl\ntorch=1.4\n-r missing\n-r \0"}, None),
        ({"pyproject.toml": "torch = [", "setup.cfg": "torch", "requirements.txt/x": ""}, None),
        ({"pyproject.toml": "project = 'torch'\ndependency-groups = 3"}, None),
        ({"requirements.txt": "torch>=1.9", "src/requirements.txt": "numpy"}, (1, 9)),
        ({"requirements.txt": "torch>=1.9", "src/requirements.txt": "torch"}, None),
        ({"requirements.txt": "torch>=1.9", "src/.git": ""}, None),
    ],
)
def test_the_declared_lower_bound(files, oldest):
    write({".git/HEAD": "", **files})
    assert DeclaredTorch().for_folder(str(Path("src/package").absolute())) == oldest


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
