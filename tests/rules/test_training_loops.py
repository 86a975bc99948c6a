"""TL603 to TL606, TL608 and TL609: the order of a training loop's calls."""

import json
import re
import textwrap

import pytest

from tests.command import torchlint
from tests.linting import check, fix, lint, snippet

WORDS = {
    "ZERO": "optimizer.zero_grad()",
    "BACK": "model(x).sum().backward()",
    "CLIP": "nn.utils.clip_grad_norm_(model.parameters(), 1.0)",
    "STEP": "optimizer.step()",
    "SCALED": "scaler.scale(model(x).sum()).backward()",
    "UNSCALE": "scaler.unscale_(optimizer)",
    "AMP": "scaler.step(optimizer)",
    "SGD": "optimizer = torch.optim.SGD(model.parameters(), 0.1)",
    "SAMPLER": "torch.utils.data.DistributedSampler",
    "LOADER": "torch.utils.data.DataLoader",
}


def program(outline, code, place="function"):
    """Write out a short form: `|` ends a line, `>` indents it, `!` marks a finding, and `WORDS` stand for code."""
    lines = []
    for line in outline.split("|"):
        line = line.strip()
        text = line.lstrip(">").rstrip("!") + (f"  # expect: {code}" if line.endswith("!") else "")
        lines.append("    " * (len(line) - len(line.lstrip(">"))) + text)
    body = re.sub(r"(?<!\.)\b[A-Z]{3,}\b", lambda word: WORDS[word.group()], "\n".join(lines))
    if place == "script":
        return snippet(body)
    if place == "function":
        return snippet("def f(model, optimizer, scaler, other, data, x):\n" + textwrap.indent(body, "    "))
    for name in ("model", "optimizer", "scaler"):
        body = body.replace(name, f"self.{name}")
    return snippet("class Trainer:\n    def fit(self, other, data, x):\n" + textwrap.indent(body, " " * 8))


@pytest.mark.parametrize("place", ["function", "method", "script"])
@pytest.mark.parametrize(
    ("code", "outline"),
    [
        ("TL603", "ZERO | BACK | STEP | CLIP!"),
        ("TL603", "for x in data: | >BACK | >ZERO! | >STEP"),
        ("TL604", "for x in data: | >ZERO | >SCALED | >CLIP! | >AMP"),
        ("TL606", "SGD | for x in data: | >BACK | >STEP!"),
        ("TL609", "SGD | for _ in data: | >for x in data: | >>ZERO | >>BACK | >>STEP | >model.eval()!"),
    ],
)
def test_every_kind_of_place(code, outline, place):
    check(program(outline, code, place), code)


@pytest.mark.parametrize(
    "outline",
    [
        "ZERO | CLIP! | BACK | STEP",
        "for x in data: | >CLIP! | >BACK | >STEP | >ZERO",
        "ZERO | BACK | STEP | CLIP! | other.step()",
        "model.zero_grad() | BACK | STEP | other.step() | CLIP!",
        "ZERO | SCALED | AMP | CLIP!",
        "ZERO | if x: | >SCALED | >AMP | else: | >BACK | >STEP | CLIP!",
        "SGD | BACK | model.zero_grad()! | STEP",
        "ZERO | BACK | CLIP | STEP",
        "ZERO | BACK | other.step() | CLIP | STEP",
        "model.zero_grad() | BACK | other.step() | CLIP | STEP",
        "ZERO | BACK | other.zero_grad() | STEP",
        "BACK | ZERO | BACK | STEP",
        "ZERO | BACK | STEP | other.zero_grad() | other.step()",
        "ZERO | other.zero_grad() | BACK | STEP | CLIP | other.step()",
        "ZERO | BACK | optimizer.step(other) | CLIP",
        "ZERO | BACK | STEP | norm = CLIP",
        "ZERO | BACK | STEP | nn.utils.clip_grad_norm_(model.parameters(), float('inf'))",
        "BACK | if x.isnan(): | >ZERO | STEP",
        "BACK | ZERO | other(model) | STEP",
        "BACK | ZERO | model.weight.grad = x | STEP",
        "def again(): | >BACK | BACK | ZERO | loss = again() | STEP",
        "for x in data: | >STEP | >ZERO | >BACK | >CLIP",
        "for x in data: | >BACK | >CLIP | >if x: | >>STEP | >>ZERO",
    ],
)
def test_gradient_step_order(outline):
    check(program(outline, "TL603"), "TL603")


@pytest.mark.parametrize(
    "outline",
    [
        "loss = scaler.scale(x) | loss.backward() | CLIP! | AMP",
        "SCALED | norm = CLIP! | AMP",
        "if x: | >SCALED | else: | >BACK | CLIP! | if x: | >AMP | else: | >STEP",
        "SCALED | scaler.unscale_(other) | scaler.step(other) | SCALED | CLIP! | AMP",
        "SCALED | UNSCALE | CLIP | AMP",
        "SCALED | if x: | >UNSCALE | CLIP | AMP",
        "SCALED | limit = 2 * scaler.get_scale() | nn.utils.clip_grad_value_(x, limit) | AMP",
        "if x: | >SCALED | >AMP | else: | >BACK | >CLIP | >STEP",
        "if x: | >SCALED | if not x: | >BACK | >CLIP | if x: | >AMP",
        "SCALED | other.clip_grad_norm_(model.parameters(), 1.0) | AMP",
        "scaler = torch.amp.GradScaler(enabled=False) | SCALED | CLIP | AMP",
        "SCALED | prepare(scaler) | CLIP | AMP",
        "def prepare(): | >UNSCALE | SCALED | prepare() | CLIP | AMP",
    ],
)
def test_clip_scaled_gradients(outline):
    check(program(outline, "TL604"), "TL604")


@pytest.mark.parametrize(
    "outline",
    [
        "p = model.parameters()! | torch.optim.SGD(p) | list(p)",
        "p = filter(other, model.named_parameters())! | [*p] | for each in p: | >pass",
        "p = (q for q in model.parameters() if q.requires_grad)! | while x: | >other(p)",
        "p = model.parameters()! | return other([{'params': p}]), sum(q.numel() for q in p)",
        "p = model.parameters()! | other(p) | def later(): | >other(p)",
        "model.p = model.parameters()! | other(model.p) | other(model.p)",
        "p = model.parameters()! | for i in data: | >if i % 2: | >>other(p)",
        "p = map(id, other.parameters())! | return filter(lambda q: id(q) not in p, model.parameters())",
        "p = model.parameters()! | return [torch.optim.SGD(p, rate) for rate in data]",
        "p = list(model.parameters()) | other(p) | other(p)",
        "p = model.parameters() | other(p) | p = model.parameters() | other(p)",
        "for x in data: | >p = model.parameters() | >other(p)",
        "p = model.parameters() | next(p) | other(p)",
        "import itertools | p = model.parameters() | a, b = itertools.tee(p) | other(a) | other(b)",
        "from itertools import chain | p = x.parameters() | for m in data: | >p = chain(p, m.parameters()) | other(p)",
        "p = model.parameters() | if x == 'a': | >other(p) | if x == 'b': | >other(p)",
        "p = model.parameters() | return other(p) if x else list(p)",
        "p = model.parameters() | for i in data: | >if i == 3: | >>other(p)",
        "p = model.parameters() | for group in data: | >list(zip(group, p))",
        "p = model.parameters() | print(isinstance(p, list)) | other(p)",
        "def ignore(q): | >pass | p = model.parameters() | ignore(p) | other(p)",
        "class Own: | >def parameters(self): | >>return [] | p = Own().parameters() | other(p) | other(p)",
    ],
)
def test_exhausted_parameter_iterator(outline):
    check(program(outline, "TL605"), "TL605")


def test_iterator_on_an_attribute():
    code = """
        class Trainer:
            def __init__(self, model):
                self.weights = model.parameters()  # expect: TL605
                self.optimizer = torch.optim.SGD(self.weights)

            def clip(self):
                nn.utils.clip_grad_norm_(self.weights, 1.0)
        """
    check(code, "TL605")


@pytest.mark.parametrize(
    "outline",
    [
        "SGD | for x in data: | >SCALED | >if x: | >>AMP!",
        "SGD | for x in data: | >BACK | >print(model.weight.grad.norm()) | >STEP! | other(model)",
        "for x in data: | >BACK | >STEP! | >other.step()",
        "SGD | BACK | STEP",
        "SGD | for x in data: | >BACK | >STEP | >model.zero_grad()",
        "SGD | for x in data: | >BACK | >STEP | >x.grad = None",
        "SGD | for x in data: | >BACK | >STEP | >x.grad.data.zero_()",
        "SGD | for x in data: | >BACK | >STEP | >reset(model)",
        "SGD | hook(optimizer) | for x in data: | >BACK | >STEP",
        "SGD | for x in data: | >BACK | >STEP | >other()",
        "SGD | for x in data: | >BACK | >STEP | >yield",
        "SGD | for x in data: | >other.backward(model(x)) | >STEP!",
        "for x in data: | >other.backward(other(x)) | >other.step()",
        "SGD | for x in data: | >BACK | >optimizer.step(other)",
        "for model in data: | >SGD | >BACK | >STEP",
    ],
)
def test_missing_zero_grad(outline):
    check(program(outline, "TL606"), "TL606")


EPOCHS = "for _ in x: | >for x in loader: | >>other(x)"


@pytest.mark.parametrize(
    "outline",
    [
        f"sampler = SAMPLER(data)! | loader = LOADER(data, sampler=sampler) | {EPOCHS}",
        f"loader = LOADER(data, sampler=SAMPLER(data, shuffle=True) if x else None)! | len(loader) | {EPOCHS}",
        "loader = LOADER(data, sampler=SAMPLER(data))! | while x: | >for i, x in enumerate(loader): | >>BACK",
        "def epoch(batches): | >for x in batches: | >>BACK | s = SAMPLER(data)! | for _ in x: | >epoch(s)",
        f"loader = LOADER(data, sampler=SAMPLER(data, shuffle=False)) | {EPOCHS}",
        f"loader = LOADER(data, sampler=SAMPLER(data, **x)) | {EPOCHS}",
        f"loader = LOADER(data, sampler=SAMPLER(data)) | {EPOCHS} | >loader.sampler.set_epoch(1)",
        f"loader = LOADER(data, sampler=SAMPLER(data)) | {EPOCHS} | >other(loader)",
        f"loader = LOADER(data, sampler=SAMPLER(data))! | {EPOCHS} | return loader",
        f"loader = model.loader = LOADER(data, sampler=SAMPLER(data)) | {EPOCHS} | >model.end_epoch()",
        "for x in LOADER(data, sampler=SAMPLER(data)): | >BACK",
        "s = SAMPLER(data)! | return [list(s) for _ in x]",
        "for i in x: | >for x in SAMPLER(data, seed=i): | >>BACK",
        "s = SAMPLER(data) | for _ in x: | >with torch.no_grad(): | >>for x in s: | >>>model(x)",
    ],
)
def test_sampler_missing_set_epoch(outline):
    check(program(outline, "TL608"), "TL608")


EPOCH = "for epoch in data: | >for x in data: | >>ZERO | >>BACK | >>STEP"


@pytest.mark.parametrize(
    "outline",
    [
        f"model.train() | {EPOCH} | >model.eval()!",
        f"{EPOCH} | >if epoch % 5 == 0: | >>model.train(False)!",
        "for _ in data: | >model.train() | >for x in data: | >>BACK | >>STEP | >>model.eval()!",
        f"def score(net): | >net.eval() | {EPOCH} | >score(model)!",
        "def fit(net): | >net(x).backward() | >STEP | for _ in data: | >fit(model) | >model.eval()!",
        f"{EPOCH} | >model.eval() | >model.train()",
        "for _ in data: | >model.train() | >BACK | >STEP | >model.eval()",
        f"{EPOCH} | >model.eval() | >validate(model)",
        f"def wake(net): | >net.train() | {EPOCH} | >model.eval() | >wake(model)",
        f"{EPOCH} | >model.eval() | >for each in other: | >>each.train()",
        f"{EPOCH} | >other.eval() | >other(x)",
        f"{EPOCH} | >model.backbone.eval()",
        f"{EPOCH} | model.eval()",
        f"model.eval() | {EPOCH} | >model.eval()",
        f"{EPOCH} | >if epoch == 9: | >>model.eval()",
        f"{EPOCH} | >model.eval() | >break",
        "SGD | for x in data: | >model.head(model.body(x)).backward() | >STEP | >model.body.eval()",
        "model.train() | for x in data: | >model(other(x)).backward() | >STEP | >other.eval()",
        f"def score(model): | >model.eval() | >model(x) | SGD | {EPOCH} | >score(other)",
        "SGD | m = nn.DataParallel(model) | for x in data: | >m.train() | >m(x).backward() | >STEP | >model.eval()",
        "SGD | for x in data: | >other.train() | >other(model(x)).backward() | >STEP | >model.eval()!",
        "for model in other: | >BACK | >STEP | >model.eval()",
        "SGD | for x in data: | >model(other(x)).backward() | >STEP | >other.eval()",
        "for x in data: | >F.l1_loss(model(x), other(x)).backward() | >STEP | >other.eval()",
    ],
)
def test_stuck_in_eval(outline):
    check(program(outline, "TL609"), "TL609")


@pytest.mark.parametrize(
    ("code", "before", "after"),
    [
        ("TL603", "ZERO | BACK | STEP | # why | CLIP  # how", "ZERO | BACK | # why | CLIP  # how | STEP"),
        ("TL603", "ZERO | if x: | >CLIP | BACK | STEP", "ZERO | BACK | if x: | >CLIP | STEP"),
        ("TL603", "CLIP | BACK | if x: | >STEP | >ZERO", "BACK | if x: | >CLIP | >STEP | >ZERO"),
        ("TL603", "BACK | ZERO | STEP", "ZERO | BACK | STEP"),
        ("TL603", "BACK | if x: | >ZERO | >STEP", "BACK | if x: | >STEP | >ZERO"),
        ("TL603", "ZERO | BACK | STEP; CLIP", None),
        ("TL603", "ZERO | BACK | STEP | if x: | >print(x) | >CLIP", None),
        ("TL603", "ZERO | BACK | STEP | limit = 1 | nn.utils.clip_grad_norm_(x, limit)", None),
        ("TL604", "SCALED | CLIP | UNSCALE | AMP", "SCALED | UNSCALE | CLIP | AMP"),
        ("TL604", "SCALED | CLIP | CLIP | AMP", "SCALED | UNSCALE | CLIP | CLIP | AMP"),
        ("TL604", "SCALED | if x: | >CLIP | CLIP | AMP", "SCALED | UNSCALE | if x: | >CLIP | CLIP | AMP"),
        ("TL604", "SCALED | for _ in x: | >CLIP | AMP", "SCALED | UNSCALE | for _ in x: | >CLIP | AMP"),
        ("TL604", "SCALED | if x: | >CLIP | >AMP", "SCALED | if x: | >UNSCALE | >CLIP | >AMP"),
        ("TL604", "SCALED | if x: CLIP | AMP", "SCALED | UNSCALE | if x: CLIP | AMP"),
        ("TL604", "SCALED | CLIP | if x: | >AMP", None),
        ("TL604", "for x in data: | >SCALED | >CLIP | >if x: | >>continue | >AMP", None),
        ("TL604", "SCALED | CLIP | AMP | scaler.step(other)", None),
        ("TL605", "p = (q for q in x.parameters()) | other(p, p)", "p = list(q for q in x.parameters()) | other(p, p)"),
        ("TL605", "p = x.parameters() | next(p) | other(p) | other(p)", None),
        ("TL606", "SGD | while x: | >BACK | >if x: | >>STEP", "SGD | while x: | >BACK | >if x: | >>STEP | >>ZERO"),
        (
            "TL606",
            "SGD | while x: | >BACK | >STEP | >print(x.grad)",
            "SGD | while x: | >ZERO | >BACK | >STEP | >print(x.grad)",
        ),
        ("TL606", "SGD | while x: | >BACK | >if x: STEP", None),
    ],
)
def test_fixes(code, before, after):
    source = program(before, code)
    assert lint(source, code)
    assert fix(source, code) == program(after or before, code)


def test_a_moved_statement_keeps_line_ends_and_continuation_lines():
    clip = "nn.utils.clip_grad_norm_( | >x, 1.0 | )"
    source, moved = (
        program(each, "").replace("\n", "\r\n") for each in (f"BACK | STEP | {clip}", f"BACK | {clip} | STEP")
    )
    assert fix(source, "TL603") == moved


def test_a_notebook_is_one_script(tmp_path):
    cells = [
        "import torch",
        "optimizer = torch.optim.SGD(net.parameters())",
        "for x in data:\n    net(x).backward()\n    optimizer.step()",
    ]
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 4,
        "metadata": {},
        "cells": [
            {"cell_type": "code", "metadata": {}, "source": each, "outputs": [], "execution_count": None}
            for each in cells
        ],
    }
    path = tmp_path / "train.ipynb"
    path.write_text(json.dumps(notebook))
    torchlint("check", "--no-cache", "--select", "TL6", "--fix", "--unsafe-fixes", str(path))
    assert "".join(json.loads(path.read_text())["cells"][2]["source"]) == cells[2].replace(
        ":", ":\n    optimizer.zero_grad()"
    )


@pytest.mark.parametrize(
    ("last", "code"), [("self.net.eval()  # expect: TL609", "TL609"), ("reset(self.net)", "TL606")]
)
def test_a_model_is_known_by_its_attribute(last, code):
    trainer = f"""
        class Trainer:
            def __init__(self, model):
                self.net = model.cuda()
                self.optimizer = torch.optim.SGD(model.parameters())

            def fit(self, data):
                for x in data:
                    self.net(x).backward()
                    self.optimizer.step()
                    {last}
        """
    check(trainer, code)


@pytest.mark.parametrize(
    ("code", "outline"),
    [
        ("TL603", "BACK | ZERO! | other.append(x) | other.info('done') | STEP"),
        ("TL603", "BACK | ZERO | other.project(x) | STEP"),
        ("TL605", "p = model.parameters()! | grads = torch.autograd.grad(x, p) | pairs = list(zip(grads, p))"),
        ("TL605", "p = model.parameters() | pairs = list(zip(data, p)) | rest = list(p)"),
    ],
)
def test_what_stands_between_the_calls(code, outline):
    check(program(outline, code), code)


def test_a_moved_paragraph_leaves_one_blank_line():
    head = "def f(model, data):\n    opt = torch.optim.SGD(model.parameters())\n    for x in data:\n"
    backward, step, rest = "        model(x).backward()\n", "        opt.step()\n", "\n        opt.zero_grad()\n"
    clip = "        nn.utils.clip_grad_norm_(model.parameters(), 1)\n"
    before = snippet(f"{head}{backward}{step}\n{clip}{rest}")
    assert fix(before, "TL603") == snippet(f"{head}{backward}{clip}{step}{rest}")


@pytest.mark.parametrize(("before", "count"), [("model.zero_grad()", 0), ("pass", 1)])
def test_an_unknown_stepper_may_be_meant_to_see_the_sum(before, count):
    source = f"""
        def score(model, loader, stepper):
            {before}
            for batch in loader:
                model(batch).sum().backward()
                stepper.step()
    """
    assert len(lint(snippet(source), "TL606")) == count


def test_a_profiler_steps_no_weights():
    source = """
        def measure(model, loader):
            with torch.profiler.profile() as profiler:
                for batch in loader:
                    model(batch).sum().backward()
                    profiler.step()
    """
    assert not lint(snippet(source), "TL606")


@pytest.mark.parametrize(("kind", "severity"), [("SGD", "error"), ("AdamW", "warning")])
def test_adam_cancels_the_scale_of_the_gradients(kind, severity):
    source = f"""
        def train(model, loader):
            optimizer, scaler = torch.optim.{kind}(model.parameters()), torch.amp.GradScaler()
            for batch in loader:
                optimizer.zero_grad()
                scaler.scale(model(batch).sum()).backward()
                optimizer.step()
    """
    assert [found.severity for found in lint(snippet(source), "TL614")] == [severity]
