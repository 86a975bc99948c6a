"""Holds `knowledge/frameworks.py` to the real packages, by watching what each does on two ranks."""

import importlib
import pkgutil
from functools import partial

import accelerate
import lightning
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

from tests.ranks import on_two_ranks
from torchlint.knowledge import frameworks
from torchlint.knowledge.frameworks import ACCELERATE, FABRIC, LIGHTNING, TRANSFORMERS, Duty, Hook

pytestmark = pytest.mark.usefixtures("scratch")

ROWS = [torch.tensor([float(row)]) for row in range(8)]
MAKERS = {
    **{wrapper: pkgutil.resolve_name(name) for name, wrapper in frameworks.WRAPPERS.items()},
    frameworks.COMPILED: partial(torch.compile, backend="eager"),
    frameworks.FSDP: partial(torch.distributed.fsdp.FullyShardedDataParallel, device_id=torch.device("cpu")),
    frameworks.FABRIC_MODULE: lambda model: launched_fabric().setup(model),
}
# Attributes that a wrapper has only on a GPU, under some option or in an older torch.
SOMETIMES = {"broadcast_buffers", "buffer_hook", "device_mesh", "dim", "output_device", "src_device_obj"}


def launched_fabric(**options):
    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp", **options)
    fabric.launch()
    return fabric


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def gradient_of(call, model):
    call(torch.full((1, 2), float(torch.distributed.get_rank()))).sum().backward()
    return [weight.grad.tolist() for weight in model.parameters()]


@pytest.mark.parametrize("wrapper", MAKERS, ids=lambda wrapper: wrapper.name)
def test_wrappers(wrapper):
    def watch():
        model = nn.Linear(2, 1, bias=False)
        wrapped = MAKERS[wrapper](model)
        assert getattr(wrapped, wrapper.inner) is model
        assert hasattr(wrapped, "in_features") == wrapper.forwards_attributes
        if not wrapper.forwards_attributes:
            assert (public(wrapped) - public(nn.Module())) ^ wrapper.attributes <= SOMETIMES
        assert not wrapped.eval().training and not model.training
        gradient = gradient_of(wrapped.train(), wrapped)
        # FSDP gathers its state on a GPU only.
        assert wrapper is frameworks.FSDP or list(wrapped.state_dict()) == [f"{wrapper.key_prefix}weight"]
        return gradient

    first, second = on_two_ranks(watch)
    assert (first == second) == wrapper.shares_gradients


def test_accelerate_wraps_in_ddp():
    def watch():
        accelerator, model = accelerate.Accelerator(), nn.Linear(2, 1)
        wrapped = accelerator.prepare(model)
        return type(wrapped) is MAKERS[ACCELERATE.wrapper] and accelerator.unwrap_model(wrapped) is model

    assert on_two_ranks(watch) == [True, True]


class Witness:
    """The parts of a training run, which note what is done to them. The user's code only computes a loss."""

    def __init__(self):
        self.done = Duty.NONE
        self.hooks = {}
        self.rows = set()
        self.weight = nn.Parameter(torch.ones(1))
        self.optimizer = torch.optim.SGD([self.weight], lr=0.1)
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 1)
        self.steps = self.batches = 0
        self.optimizer.register_step_post_hook(self._count_step)

    def note(self, duty, happened=True):
        self.done |= duty if happened else Duty.NONE

    def _count_step(self, *_):
        self.steps += 1

    def loss(self, batch):
        self.rows.update(batch.flatten().tolist())
        self.batches += 1
        loss = (self.weight * batch).sum()
        loss.register_hook(self._note_backward)
        return loss

    def _note_backward(self, gradient):
        self.note(Duty.BACKWARD)
        self.note(Duty.ZERO_GRAD, self.steps > 0 and self.weight.grad is None)
        self.note(Duty.DIVIDE_LOSS, gradient.item() == 0.5)

    def enter(self, name, model):
        self.hooks.setdefault(name, set()).add((model.training, torch.is_grad_enabled()))

    def duties(self):
        self.note(Duty.STEP, self.steps > 0)
        self.note(Duty.SKIP_WHILE_ACCUMULATING, self.steps * 2 == self.batches)
        self.note(Duty.STEP_SCHEDULER, self.scheduler.last_epoch > 0)
        self.note(Duty.SHARD_LOADER, len(self.rows) < len(ROWS))
        return self.done


def expected(framework):
    return framework.duties & ~Duty.SCALE_LOSS  # Only a GPU has a scaler.


def modes(hook: Hook):
    return {(hook.is_training, hook.has_gradients)}


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_what_lightning_does(package):
    pl = importlib.import_module(package)

    def watch(*, is_automatic):
        witness = Witness()

        class Task(pl.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = witness.weight
                setattr(self, frameworks.AUTOMATIC_OPTIMISATION, is_automatic)

            def configure_optimizers(self):
                return [witness.optimizer], [witness.scheduler]

            def training_step(self, batch):
                witness.enter("training_step", self)
                witness.note(Duty.SET_EPOCH, self.trainer.train_dataloader.sampler.epoch > 0)
                loss = witness.loss(batch)
                return loss if is_automatic else None

        for name in LIGHTNING.hooks.keys() - {"training_step"}:
            setattr(Task, name, lambda self, *_, name=name: witness.enter(name, self))
        quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
        accumulation = {"accumulate_grad_batches": 2} if is_automatic else {}
        trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, **accumulation, **quiet)
        task, loader = Task(), DataLoader(ROWS)
        trainer.fit(task, loader, loader)
        trainer.test(task, loader, verbose=False)
        trainer.predict(task, loader)
        assert witness.hooks == {name: modes(hook) for name, hook in LIGHTNING.hooks.items()}
        return witness.duties() | Duty.SWITCH_MODE | Duty.NO_GRAD

    assert on_two_ranks(partial(watch, is_automatic=True)) == [expected(LIGHTNING)] * 2
    taken_over = frameworks.OPTIMISATION | Duty.DIVIDE_LOSS | Duty.SKIP_WHILE_ACCUMULATING
    assert on_two_ranks(partial(watch, is_automatic=False)) == [expected(LIGHTNING) & ~taken_over] * 2


def own_loop(witness, driver, optimizer, prepare_loader, accumulate):
    """The user's loop calls `backward` and `step`, so those two are not the framework's."""
    loader, sampler = prepare_loader(DataLoader(ROWS)), DistributedSampler(ROWS)
    shuffled = prepare_loader(DataLoader(ROWS, sampler=sampler))
    for _ in range(2):
        list(shuffled)
        for batch in loader:
            with accumulate():
                driver.backward(witness.loss(batch))
                optimizer.step()
    witness.note(Duty.SET_EPOCH, sampler.epoch > 0)
    return witness.duties() & ~(Duty.BACKWARD | Duty.STEP)


def test_what_accelerate_does():
    def watch():
        witness, accelerator = Witness(), accelerate.Accelerator(gradient_accumulation_steps=2)
        optimizer, _ = accelerator.prepare(witness.optimizer, witness.scheduler)
        assert getattr(accelerator, frameworks.STEP_IS_DUE)
        accumulate = getattr(accelerator, frameworks.ACCUMULATING_CONTEXT)
        return own_loop(witness, accelerator, optimizer, accelerator.prepare, accumulate)

    assert on_two_ranks(watch) == [expected(ACCELERATE)] * 2


def test_what_fabric_does():
    def watch():
        witness, fabric = Witness(), launched_fabric()
        optimizer = fabric.setup_optimizers(witness.optimizer)
        return own_loop(witness, fabric, optimizer, fabric.setup_dataloaders, torch.enable_grad)

    assert on_two_ranks(watch) == [expected(FABRIC)] * 2


def test_what_transformers_does():
    transformers = pytest.importorskip("transformers", reason="too large for a development dependency")
    base = transformers.Trainer

    def watch():
        witness = Witness()

        class Rows(list):
            def set_epoch(self, epoch):
                witness.note(Duty.SET_EPOCH, epoch > 0)

        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = witness.weight

            def forward(self, labels):
                witness.note(Duty.SWITCH_MODE, not self.training)
                witness.note(Duty.NO_GRAD, not torch.is_grad_enabled())
                return (witness.loss(labels) if self.training else labels.sum(), labels)

        class Trainer(base):
            def _get_train_sampler(self, *_):
                return torch.utils.data.SequentialSampler(self.train_dataset)

            def prediction_step(self, model, *arguments, **options):
                assert {(model.training, torch.is_grad_enabled())} == modes(TRANSFORMERS.hooks["prediction_step"])
                return super().prediction_step(model, *arguments, **options)

        rows = Rows({"labels": row} for row in ROWS)
        options = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 2, "num_train_epochs": 2}
        options |= {"use_cpu": True, "eval_strategy": "epoch", "save_strategy": "no", "report_to": []}
        parts = {"train_dataset": rows, "eval_dataset": rows, "optimizers": (witness.optimizer, witness.scheduler)}
        Trainer(Model(), transformers.TrainingArguments("out", **options), **parts).train()
        return witness.duties()

    assert all(
        hasattr(getattr(transformers, owner), hook) for owner in TRANSFORMERS.drivers for hook in TRANSFORMERS.hooks
    )
    assert on_two_ranks(watch) == [expected(TRANSFORMERS)] * 2


@pytest.mark.parametrize(("framework", "driver"), [(ACCELERATE, accelerate.Accelerator), (FABRIC, lightning.Fabric)])
def test_drivers_have_their_methods(framework, driver):
    assert frameworks.driven_by(f"{driver.__module__}.{driver.__name__}") is framework
    methods = framework.preparing_methods | framework.unwrapping_methods | framework.clipping_methods
    assert methods | framework.collective_methods | {framework.backward_method} <= public(driver)


def test_an_accelerator_is_known_by_its_members():
    assert public(accelerate.Accelerator) >= frameworks.CHECKPOINT_HOOKS | frameworks.ONLY_ACCELERATOR_HAS
    assert frameworks.ONLY_ACCELERATOR_HAS.isdisjoint(public(lightning.Fabric))


@pytest.mark.parametrize("module", ["lightning", "lightning.pytorch", "pytorch_lightning"])
def test_lightning_is_known_under_each_name(module):
    assert frameworks.driven_by(f"{module}.Trainer") is frameworks.hooked_by(f"{module}.LightningModule") is LIGHTNING
    assert hasattr(importlib.import_module(module).LightningModule, LIGHTNING.backward_method)
