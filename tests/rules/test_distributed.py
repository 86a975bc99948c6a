"""The forms that the mistakes of TL8 take in real programs, and the correct idioms that look like them."""

import textwrap

import pytest

from tests.linting import check, fix, lint
from torchlint.knowledge import distributed

HEAD = """\
import os
import lightning
import torch
import torch.distributed as dist
from accelerate import Accelerator
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler
"""

PROGRAMS = {
    "TL801": {
        "forward runs on the model itself": """
            class Net(nn.Module):
                def forward(self, x):
                    return self.layer(x)
            model = DDP(Net()).train()
            model(1)
            model.layer  # expect: TL801
        """,
        "compiled around the wrapper": """
            model = torch.compile(nn.DataParallel(build()).cuda())
            model.generate()  # expect: TL801
        """,
        "given to a helper": """
            def sample(net):
                return net.generate()  # expect: TL801
            def main(accelerator: Accelerator, model):
                model = accelerator.prepare(model)
                model.train()
                if accelerator.is_main_process:
                    sample(model)
        """,
        "unwrapped in place": """
            def sample(net):
                if isinstance(net, DDP):
                    net = net.module
                return net.generate(), getattr(net, "module", net).config
            sample(DDP(build()))
        """,
        "the branch for one process": """
            def main(args, model):
                if args.n_gpu > 1:
                    model = nn.DataParallel(model)
                if args.n_gpu <= 1:
                    model.config
                if hasattr(model, "config"):
                    model.config
                if args.wrapped:
                    model.module.config
                else:
                    model.config
                try:
                    model.config
                except AttributeError:
                    pass
                if args.verbose:
                    model.config  # expect: TL801
        """,
        "a method that runs before the wrapping": """
            class Trainer:
                def __init__(self):
                    self.model = build()
                    self.groups = self.make_groups()
                    self.model = DDP(self.model)
                def make_groups(self):
                    return self.model.no_weight_decay()
                def fit(self):
                    return self.model.config  # expect: TL801
        """,
        "a global that is read before the wrapping": """
            def width():
                return model.width
            def depth():
                return model.depth  # expect: TL801
            model = build()
            width()
            model = DDP(model)
            depth()
        """,
        "a hook runs later, and a callback may not": """
            def main(accelerator, model, dataset):
                def save(models, weights, folder):
                    model.save_pretrained(folder)  # expect: TL801
                def tokenize(row):
                    return row[: model.config.length]
                accelerator.register_save_state_pre_hook(save)
                dataset.map(tokenize)
                model = accelerator.prepare(model)
                model.train()
                accelerator.wait_for_everyone()
        """,
        "a recursive helper": """
            def unwrap(model):
                if hasattr(model, "module"):
                    return unwrap(model.module)
                return model
            unwrap(DDP(build())).config
        """,
        "what is put on the wrapper": """
            model = DDP(build())
            model.add_module("head", nn.Linear(1, 1))
            setattr(model, "names", [])
            model.head, model.names
        """,
        "a check of something else": """
            accelerator = Accelerator()
            model = accelerator.prepare(nn.Linear(1, 1))
            if accelerator.unwrap_model(model).dtype != torch.float32:
                raise ValueError
            model.config  # expect: TL801
        """,
        "a frozen teacher": """
            accelerator = Accelerator()
            teacher, student = nn.Linear(1, 1), nn.Linear(1, 1)
            teacher.requires_grad_(False)
            teacher, student, loader = accelerator.prepare(teacher, student, DataLoader([]))
            teacher.config, loader.dataset
            student.config  # expect: TL801
        """,
        "an attribute of the other wrapper": """
            model = DDP(build()) if args.local_rank != -1 else nn.DataParallel(build())
            model.no_sync()
        """,
        "wrappers that forward": """
            lightning.Fabric().setup(nn.Linear(1, 1)).config
            torch.distributed.fsdp.FullyShardedDataParallel(nn.Linear(1, 1)).config
        """,
    },
    "TL802": {
        "a match in a callback": """
            def search(study):
                if dist.get_rank() == 0:
                    def objective(trial):
                        dist.barrier()
                    study.optimize(objective)
                else:
                    dist.barrier()
        """,
        "a flag": """
            is_ddp = "RANK" in os.environ
            if is_ddp:
                is_master = int(os.environ["RANK"]) == 0
            else:
                is_master = True
            if step % 10 == 0 and is_master:
                dist.all_reduce(loss)  # expect: TL802
        """,
        "the launcher's option": """
            def save(args):
                if args.local_rank in [-1, 0]:
                    dist.barrier()  # expect: TL802
            def load(args):
                if args.local_rank != -1:
                    dist.barrier()
        """,
        "a rank that is computed": """
            def work(gpu, args):
                args.rank = args.rank * args.gpus + gpu
                if args.rank % args.gpus == 0:
                    dist.barrier()  # expect: TL802
        """,
        "a spawned worker": """
            def work(index, size):
                for step in range(size):
                    if index > 0:
                        continue
                    dist.barrier()  # expect: TL802
            torch.multiprocessing.spawn(work, (2,), 2)
        """,
        "barriers in two methods": """
            class FirstRankFirst:
                def __enter__(self):
                    if dist.get_rank() != 0:
                        dist.barrier()
                def __exit__(self, *_):
                    if dist.get_rank() == 0:
                        dist.barrier()
        """,
        "a stray barrier beside a pair": """
            def load():
                if dist.get_rank() != 0:
                    dist.barrier()
                if dist.get_rank() == 0:
                    dist.barrier()
            def save():
                if dist.get_rank() == 0:
                    dist.barrier()  # expect: TL802
        """,
        "an option of the helper": """
            def evaluate(total, args, average=True):
                if average:
                    dist.all_reduce(total)
            def summarise(total, args):
                if args.sync_metrics:
                    dist.all_reduce(total)
            if dist.get_rank() == 0:
                evaluate(total, args, average=False)
                summarise(total, args)
                evaluate(total, args)  # expect: TL802
        """,
        "the others run unseen code": """
            def main(serve):
                if dist.get_rank() == 0:
                    dist.broadcast(request, 0)
                else:
                    serve()
        """,
        "all ranks enter when the state is sharded": """
            if dist.get_rank() == 0 or args.sharded:
                dist.barrier()
        """,
        "a synchronised log": """
            class Task(lightning.LightningModule):
                def on_validation_epoch_end(self):
                    if self.trainer.is_global_zero:
                        self.log("a", 1.0, sync_dist=True)  # expect: TL802
                        self.log("b", 1.0, rank_zero_only=True)
        """,
        "the rank of a matrix": """
            def factorise(matrix, rank):
                if rank == 0:
                    dist.barrier()
        """,
    },
    "TL803": {
        "stored in the options": """
            def set_up(args):
                args.rank = dist.get_rank()
            def main(args):
                set_up(args)
                model = DDP(build().to(args.rank), device_ids=[args.rank])  # expect: TL803
        """,
        "texts": """
            rank = int(os.getenv("SLURM_PROCID", 0))
            first = "cuda:%d" % rank  # expect: TL803
            second = "cuda:" + str(rank)  # expect: TL803
            third = "cuda:{}".format(rank)  # expect: TL803
        """,
        "only the first move": """
            rank = dist.get_rank()
            model = build().to(rank)  # expect: TL803
            batch = batch.cuda(rank)
        """,
        "one machine": """
            def work(index):
                torch.cuda.set_device(dist.get_rank())
            torch.multiprocessing.spawn(work, nprocs=2)
        """,
        "a meeting on localhost": """
            os.environ["MASTER_ADDR"] = "localhost"
            torch.cuda.set_device(dist.get_rank())
        """,
        "localhost for a run without a launcher": """
            if "RANK" not in os.environ:
                os.environ["MASTER_ADDR"] = "localhost"
            torch.cuda.set_device(dist.get_rank())  # expect: TL803
        """,
        "the rank in a machine's group": "torch.cuda.set_device(dist.get_rank(group=local))",
    },
    "TL804": {
        "bare keys into the wrapper": """
            model = DDP(build())
            model.load_state_dict(torch.load("last.pt"))  # expect: TL804
            torch.save(model.module.state_dict(), "last.pt")
        """,
        "a copy for an average": """
            average, model = build(), DDP(build())
            average.load_state_dict(model.state_dict())  # expect: TL804
            average.load_state_dict(model.module.state_dict())
        """,
        "a trainer that resumes before it wraps": """
            class Trainer:
                def __init__(self, path):
                    self.model, self.path = build(), path
                    self.resume()
                    self.model = DDP(self.model)
                def resume(self):
                    self.model.load_state_dict(torch.load(self.path)["model"])  # expect: TL804
                def save(self):
                    torch.save({"model": self.model.state_dict()}, self.path)
        """,
        "the same trainer, saving the inner model": """
            class Trainer:
                def __init__(self, path):
                    self.model, self.path = build(), path
                    self.resume()
                    self.model = DDP(self.model)
                def resume(self):
                    self.model.load_state_dict(torch.load(self.path)["model"])
                def save(self):
                    torch.save({"model": self.model.module.state_dict()}, self.path)
        """,
        "someone else's weights": """
            model = build()
            model.load_state_dict(torch.load(args.pretrained)["model"])
            model = DDP(model)
            torch.save({"model": model.state_dict(), "epoch": 1}, args.output)
        """,
        "keys that are renamed in place": """
            model = build()
            state = torch.load("last.pt")["model"]
            for key in list(state):
                state[key.removeprefix("_orig_mod.")] = state.pop(key)
            model.load_state_dict(state)
            model = torch.compile(model)
            torch.save({"model": model.state_dict()}, "last.pt")
        """,
        "a branch for each number of devices": """
            copy, model = build(), build()
            if torch.cuda.device_count() > 1:
                model = nn.DataParallel(model)
            if torch.cuda.device_count() > 1:
                copy.load_state_dict(model.module.state_dict())
            else:
                copy.load_state_dict(model.state_dict())
        """,
        "a prepared optimizer": """
            optimizer = torch.optim.SGD(weights)
            optimizer.load_state_dict(torch.load("last.pt"))
            optimizer = Accelerator().prepare(optimizer)
            torch.save(optimizer.state_dict(), "last.pt")
        """,
        "wrapped on both sides or neither": """
            model = build()
            if args.distributed:
                model = DDP(model)
            model.load_state_dict(torch.load("last.pt"))
            torch.save(model.state_dict(), "last.pt")
        """,
    },
    "TL805": {
        "a trainer": """
            class Trainer:
                def __init__(self):
                    self.model = DDP(build())
                def fit(self, batches):
                    for batch in batches:
                        self.model(batch).backward()
                    torch.save(self.model.module.state_dict(), "last.pt")  # expect: TL805
                def export(self):
                    torch.save(self.model.module.state_dict(), "final.pt")
        """,
        "Accelerate": """
            accelerator = Accelerator()
            model = accelerator.prepare(nn.Linear(1, 1))
            if accuracy > best:
                torch.save(accelerator.unwrap_model(model).state_dict(), "best.pt")  # expect: TL805
            accelerator.save(model.state_dict(), "last.pt")
        """,
        "what only rank 0 has": """
            model, folder = DDP(build()), None
            if dist.get_rank() == 0:
                folder = "out"
            if folder is not None:
                torch.save(model.state_dict(), "last.pt")
        """,
        "a rank in the configuration": """
            def train(config):
                model = DDP(build())
                if config.get("local_rank") == 0:
                    torch.save(model.state_dict(), "best.pt")
                if not config["single"] and config["local_rank"] != 0:
                    return
                torch.save(model.state_dict(), "last.pt")
        """,
        "a decorated helper": """
            @only_once
            def save(model):
                torch.save(model.state_dict(), "last.pt")
            save(DDP(build()))
        """,
        "a buffer, and other data": """
            import io
            model = DDP(build())
            torch.save(model.state_dict(), io.BytesIO())
            torch.save(features, "cache.pt")
        """,
    },
    "TL806": {
        "a trainer that is given the loader": """
            class Trainer:
                def __init__(self, loader):
                    self.model, self.loader = DDP(build()), loader
                def fit(self):
                    for step, (inputs, labels) in enumerate(self.loader):
                        nn.functional.mse_loss(self.model(inputs.cuda()), labels).backward()
            Trainer(DataLoader(load(), shuffle=True)).fit()  # expect: TL806
        """,
        "a sampler where there are several processes": """
            model = DDP(build())
            sampler = DistributedSampler(data) if args.distributed else None
            for batch in DataLoader(data, sampler=sampler, shuffle=sampler is None):
                model(batch).backward()
        """,
        "a dataset that may be iterable": """
            model = DDP(build())
            for batch in DataLoader(load()):
                model(batch).backward()
        """,
        "a dataset that asks for the rank": """
            class Part(torch.utils.data.Dataset):
                def __getitem__(self, index):
                    return index + dist.get_rank()
            model = DDP(build())
            for batch in DataLoader(Part()):
                model(batch).backward()
        """,
        "evaluation": """
            model = DDP(build())
            for batch in DataLoader(data, sampler=DistributedSampler(data)):
                model(batch).backward()
            for batch in DataLoader([1, 2]):
                model(batch)
        """,
    },
    "TL807": {
        "a method that computes the loss": """
            class Trainer:
                def __init__(self):
                    self.model = DDP(build())
                def fit(self, batches, optimizer):
                    for batch in batches:
                        self.model.module.compute_loss(batch).backward()  # expect: TL807
                        optimizer.step()
        """,
        "unwrapped by Accelerate": """
            accelerator = Accelerator()
            model = accelerator.prepare(nn.Linear(1, 1))
            for batch in batches:
                output = accelerator.unwrap_model(model)(batch)  # expect: TL807
                accelerator.backward(output.loss)
                optimizer.step()
        """,
        "a second term beside the wrapper's pass": """
            model = DDP(build())
            for batch in batches:
                (model(batch) + model.module.penalty(batch)).backward()
                optimizer.step()
        """,
        "a loss module that calls the wrapper": """
            model = DDP(build())
            for batch in batches:
                criterion(model, model.module.embed(batch)).backward()
                optimizer.step()
        """,
        "taken out of another wrapper first": """
            model = load_engine().module
            if args.distributed:
                model = DDP(model)
            for batch in batches:
                model(batch).backward()
                optimizer.step()
        """,
        "unwrapped after a test, and compiled": """
            model = DDP(torch.compile(build()))
            for batch in batches:
                bare = model.module if isinstance(model, DDP) else model
                bare(batch).backward()  # expect: TL807
                optimizer.step()
        """,
        "a teacher from the same factory": """
            def make():
                return nn.Linear(1, 1)
            teacher, student = make(), DDP(make())
            for batch in batches:
                teacher(batch).backward()
                optimizer.step()
        """,
    },
    "TL808": {
        "an inherited optimizer": """
            class Base(lightning.LightningModule):
                def configure_optimizers(self):
                    return make(self)
                def training_step(self, batch):
                    raise NotImplementedError()
            class Task(Base):
                def training_step(self, batch):  # expect: TL808
                    self.log("loss", self(batch))
                    return
            class Skips(Base):
                def training_step(self, batch):
                    if batch:
                        return self(batch)
        """,
        "a model that only collects features": """
            class Bank(lightning.LightningModule):
                def training_step(self, batch):
                    self.features.append(self(batch))
                def configure_optimizers(self):
                    return None
        """,
    },
    "TL809": {
        "in a helper": """
            def step(model, optimizer, batch):
                model(**batch).loss.backward()  # expect: TL809
                optimizer.step()
            step(*Accelerator().prepare(model, optimizer), batch)
        """,
        "another model": """
            model, optimizer = Accelerator().prepare(model, optimizer)
            probe(features).backward()
            other.step()
        """,
        "gradients of the input": """
            model = Accelerator().prepare(model)
            model(image).backward()
        """,
    },
}


def program(code):
    return HEAD + textwrap.dedent(code).strip("\n") + "\n"


@pytest.mark.parametrize(("code", "name"), [(code, name) for code, named in PROGRAMS.items() for name in named])
def test_programs(code, name):
    check(program(PROGRAMS[code][name]), code)


@pytest.mark.parametrize("flag", sorted(distributed.FIRST_RANK_FLAGS))
def test_each_frameworks_flag_tells_the_ranks_apart(flag):
    source = f"""
        model = DDP(build())
        if driver.{flag}:
            torch.save(model.state_dict(), "last.pt")
            dist.barrier()  # expect: TL802
    """
    check(program(source), "TL802,TL805")


def test_helpers_in_another_file(tmp_path):
    helpers = """
        def wrap(model):
            return DDP(model) if dist.is_initialized() else model
        def describe(model, with_engine=None):
            if with_engine is None:
                model.save_checkpoint()
        def width(model):
            return model.width
        def init(args):
            args.rank = int(os.environ["RANK"])
        class Trainer:
            def __init__(self, model, loader):
                self.model, self.loader = DDP(model), loader
            def fit(self):
                for batch in self.loader:
                    self.model(batch).backward()
    """
    main = """
        from helpers import Trainer, describe, init, width, wrap
        def main(args):
            dist.init_process_group()
            init(args)
            torch.cuda.set_device(args.rank)  # expect: TL803
            model = wrap(build())
            model.train()
            describe(model, args.engine)
            width(model)  # expect: TL801
            loader = DataLoader([1, 2])  # expect: TL806
            Trainer(build(), loader).fit()
    """
    (tmp_path / "helpers.py").write_text(program(helpers))
    check(program(main), "TL801,TL803,TL806", tmp_path / "main.py")


@pytest.mark.parametrize(
    ("code", "source", "evidence", "doubt"),
    [
        (
            "TL801",
            "accelerator = Accelerator()\naccelerator.prepare(nn.Linear(1, 1)).config",
            "Accelerator()",
            "Accelerator(fsdp_plugin=plugin)",
        ),
        ("TL803", "torch.cuda.set_device(dist.get_rank())\nos.getenv('LOCAL_RANK')", "LOCAL_RANK", "HOME"),
        (
            "TL806",
            "model = DDP(build())\nfor x in DataLoader([1]):\n    model(x).backward()",
            "[1]",
            "[1], shuffle=True",
        ),
        (
            "TL809",
            "Accelerator(mixed_precision='fp16').prepare(model)(x).backward()\noptimizer.step()",
            "mixed_precision='fp16'",
            "",
        ),
    ],
)
def test_without_the_evidence_it_is_a_warning(code, source, evidence, doubt):
    severities = [
        found.severity for text in (source, source.replace(evidence, doubt)) for found in lint(program(text), code)
    ]
    assert severities == ["error", "warning"]


@pytest.mark.parametrize(
    ("code", "source"),
    [
        ("TL801", "model = DDP(build())\nloss = model.compute_loss(batch)"),
        ("TL803", "torch.cuda.set_device(dist.get_rank())"),
        ("TL807", "model = DDP(build())\nmodel.module.loss(batch).backward()\noptimizer.step()"),
        (
            "TL809",
            """
            accelerator = Accelerator(gradient_accumulation_steps=4)
            model = accelerator.prepare(model)
            loss = model(batch)
            loss /= 4
            loss.backward()
            optimizer.step()
            """,
        ),
    ],
)
def test_no_fix_is_offered_that_would_leave_a_bug(code, source):
    assert lint(program(source), code)
    assert fix(program(source), code) == program(source)


@pytest.mark.parametrize(("copying", "count"), [("setattr(model, name, getattr(model.module, name))", 0), ("pass", 1)])
def test_a_wrapper_may_be_given_attributes_by_computed_names(copying, count):
    source = f"""
        def wrap(model, names):
            model = torch.nn.parallel.DistributedDataParallel(model)
            for name in names:
                {copying}
            return model.width
    """
    assert len(lint(program(source), "TL801")) == count


@pytest.mark.parametrize(("bare", "count"), [("self.model", 0), ("self.bare", 1)])
def test_a_model_that_is_unwrapped_after_its_training(bare, count):
    source = f"""
        class Trainer:
            def epoch(self, loader):
                for batch in loader:
                    {bare}(batch).sum().backward()
                    self.optimizer.step()
            def fit(self, model, loader):
                self.model = torch.nn.parallel.DistributedDataParallel(model)
                {"self.bare = self.model.module" if count else "pass"}
                self.epoch(loader)
                {bare} = self.model.module
    """
    assert len(lint(program(source), "TL807")) == count
