"""The release a8a36c4 wrote `tests/cases/released/baseline.json`. Never write it again, nor edit its sources."""

import json
import shutil

import pytest

from tests.command import REPOSITORY, findings, found, read, torchlint, write

BASELINE = ("--baseline", "baseline.json")


@pytest.fixture(autouse=True)
def released(scratch):
    shutil.copytree(REPOSITORY / "tests/cases/released", scratch, dirs_exist_ok=True)


def accepted():
    return {(entry["path"], entry["code"]) for entry in json.loads(read("baseline.json"))["findings"]}


def test_it_accepts_the_same_findings():
    codes = {code for _, code in accepted()}
    assert len(codes) > 50
    assert len(findings()) > 60
    assert found(*BASELINE, "--select", ",".join(codes)) == []


@pytest.mark.parametrize("target", ["1.12", "2.4", "2.14"])
def test_an_api_may_move_between_deprecated_and_removed(target):
    options = ("tour.ipynb", "--select", "TL701,TL702,TL003", "--ignore", "TL001", "--target-torch", target)
    assert len(found(*options)) == 1
    assert found(*options, *BASELINE) == []


def test_pruning_keeps_every_finding_accepted():
    before = found(*BASELINE, "--ignore", "TL003")
    assert torchlint(*BASELINE, "--prune-baseline").err.startswith("Removed ")
    assert found(*BASELINE) == before
    assert {("tour.ipynb", "TL001"), ("tour.ipynb", "TL702"), ("api.py", "TL704")} <= accepted()


@pytest.mark.parametrize("target", ["1.12", "2.4", "2.14"])
@pytest.mark.parametrize(
    "code",
    [
        "torch.qr(x)  # noqa: TL702",
        "torch.qr(x)  # noqa: TOR101",
        "torch.qr(x)  # noqa: TL701",
        "from torch import qr  # noqa: TL702\nqr(x)  # noqa: TL702",
        "torch.cholesky(x)\n# torchlint: file-ignore[deprecated-api]",
        "torch.symeig(x)  # torchlint: ignore[TL701]",
    ],
)
def test_comments_follow_an_api_that_moves(code, target):
    write({"new.py": f"import torch\n{code}\n"})
    assert found("new.py", "--select", "TL701,TL702,TL002", "--target-torch", target) == []


def test_a_comment_about_deprecations_does_not_hide_what_was_removed_long_ago():
    write({"new.py": "# torchlint: file-ignore[TL702]\nimport torch\ntorch.qr(x)\ntorch.symeig(x)\n"})
    assert found("new.py", "--target-torch", "2.14", "--select", "TL7") == ["new.py:4 TL701"]
