"""`examples/training/` trains and gets no finding, and each mistake that is made in it is reported."""

import runpy
import shutil
import sys
from typing import NamedTuple

import accelerate  # noqa: F401  Imported once, before the forks.
import lightning  # noqa: F401
import pytest
import torch

from tests.command import REPOSITORY, findings
from tests.ranks import on_two_ranks


class Mistake(NamedTuple):
    code: str
    file: str
    right: str
    wrong: str
    """It takes the place of `right`, which the file has once."""


MISTAKES = {
    "the best weights are not copied": Mistake(
        "TL104", "train_ddp.py", "copy.deepcopy(network.state_dict())", "network.state_dict()"
    ),
    "softmax before the loss": Mistake(
        "TL601", "engine.py", "F.cross_entropy(logits,", "F.cross_entropy(logits.softmax(dim=1),"
    ),
    "the total keeps the graph": Mistake("TL602", "engine.py", "total += loss.item()", "total += loss"),
    "zero_grad before the step": Mistake(
        "TL603", "engine.py", "scaler.step(optimizer)", "optimizer.zero_grad(); scaler.step(optimizer)"
    ),
    "no unscale_": Mistake("TL604", "engine.py", "scaler.unscale_(optimizer)", "pass"),
    "no set_epoch": Mistake("TL608", "train_ddp.py", "loader.sampler.set_epoch(epoch)", "pass"),
    "no zero_grad": Mistake("TL606", "engine.py", "optimizer.zero_grad()", "pass"),
    "no train()": Mistake("TL609", "engine.py", "model.train()", "pass"),
    "no eval()": Mistake("TL610", "engine.py", "model.eval()", "pass"),
    "no no_grad": Mistake("TL611", "engine.py", "@torch.no_grad()\n", ""),
    "the scheduler steps first": Mistake(
        "TL612", "engine.py", "    total = 0.0\n", "    total = 0.0\n    scheduler.step()\n"
    ),
    "the scheduler steps once an epoch": Mistake(
        "TL613",
        "engine.py",
        "            scheduler.step()\n        total += loss.item()\n",
        "        total += loss.item()\n    scheduler.step()\n",
    ),
    "no scaler.update": Mistake("TL614", "engine.py", "scaler.update()", "pass"),
    "the loss is not divided": Mistake(
        "TL615",
        "engine.py",
        " + 1e-4 * logits.pow(2).mean()\n        scaler.scale(loss / ACCUMULATED_BATCHES)",
        "\n        scaler.scale(loss)",
    ),
    "a new head after the optimizer": Mistake(
        "TL616",
        "train_ddp.py",
        "    first_epoch = 0\n",
        "    network.head = torch.nn.Linear(32, 3)\n    first_epoch = 0\n",
    ),
    "the penalty is a number": Mistake("TL617", "engine.py", "logits.pow(2).mean()", "logits.pow(2).mean().item()"),
    "labels from inference mode": Mistake(
        "TL618",
        "engine.py",
        "        with torch.autocast(",
        "        with torch.inference_mode():\n"
        "            labels = model(inputs).argmax(dim=1)\n        with torch.autocast(",
    ),
    "the optimizer is not restored": Mistake(
        "TL108", "checkpoints.py", 'optimizer.load_state_dict(state["optimizer"])', "pass"
    ),
    "an attribute of the wrapper": Mistake("TL801", "train_ddp.py", "network.num_classes", "model.num_classes"),
    "an attribute after prepare": Mistake(
        "TL801", "train_accelerate.py", "accelerator.unwrap_model(model).num_classes", "model.num_classes"
    ),
    "an average on rank 0": Mistake("TL802", "train_ddp.py", "{mean_loss:", "{average(loss, device):"),
    "a barrier on rank 0": Mistake("TL802", "train_ddp.py", "dist.barrier()", "    dist.barrier()"),
    "the global rank picks the GPU": Mistake("TL803", "processes.py", "LOCAL_RANK", "RANK"),
    "the wrapper is saved": Mistake("TL804", "train_ddp.py", "epoch, network,", "epoch, model,"),
    "the wrapper is resumed": Mistake("TL804", "train_ddp.py", "CHECKPOINT, model.module,", "CHECKPOINT, model,"),
    "every rank saves": Mistake("TL805", "train_ddp.py", "    save_checkpoint(", "save_checkpoint("),
    "every rank saves with Accelerate": Mistake(
        "TL805", "train_accelerate.py", "if accelerator.is_main_process:", "if epochs > 0:"
    ),
    "no sampler": Mistake("TL806", "data.py", "sampler=DistributedSampler(dataset)", "shuffle=True"),
    "the inner model is trained": Mistake(
        "TL807", "train_ddp.py", "train_one_epoch(model,", "train_one_epoch(network,"
    ),
    "the step returns nothing": Mistake("TL808", "train_lightning.py", "return loss", "pass"),
    "a plain backward pass": Mistake("TL809", "train_accelerate.py", "accelerator.backward(loss)", "loss.backward()"),
}


@pytest.fixture
def project(scratch):
    return shutil.copytree(REPOSITORY / "examples/training", scratch, dirs_exist_ok=True)


def test_it_gets_no_finding(project):
    assert findings("--extend-select", "TL6,TL8") == []


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_is_reported(project, mistake):
    source = (project / mistake.file).read_text(encoding="utf-8")
    assert source.count(mistake.right) == 1
    (project / mistake.file).write_text(source.replace(mistake.right, mistake.wrong), encoding="utf-8")
    assert {found["code"] for found in findings("--select", mistake.code)} == {mistake.code}


def accuracies(project, script, **options):
    def train():
        sys.path.insert(0, str(project))
        torch.manual_seed(0)
        return runpy.run_path(str(project / script))["main"](**options)

    return on_two_ranks(train)


def test_it_trains_and_resumes_with_ddp(project):
    assert min(accuracies(project, "train_ddp.py")) > 0.7
    assert min(accuracies(project, "train_ddp.py")) > 0.7  # No epoch is left, so this is the checkpoint's.


def test_it_trains_with_lightning(project):
    assert min(accuracies(project, "train_lightning.py", accelerator="cpu", devices=2, strategy="ddp")) > 0.7


def test_it_trains_with_accelerate(project):
    assert min(accuracies(project, "train_accelerate.py")) > 0.7
