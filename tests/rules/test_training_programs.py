"""TL108 and TL603 to TL618 on whole programs: several optimizers, branches, trainer classes and helpers."""

import pytest

from tests.linting import IMPORTS, check
from tests.rules.test_training_loops import program

UPDATE = "ZERO | BACK | STEP"
EPOCHS = "for epoch in range(x): | >for batch in data: | >>ZERO | >>BACK | >>STEP"
BATCHES = "for index, x in enumerate(data): | >BACK"
NET = "model = nn.Sequential(nn.Linear(2, 2), nn.Dropout()) | SGD | for x in data: | >ZERO | >BACK | >STEP"
SCORE = "with torch.no_grad(): | >for y in other: | >>print(model(y))"
PLAN = "plan = torch.optim.lr_scheduler."
SAVE = ">torch.save(dict(net=model.state_dict(), opt=optimizer.state_dict(), at=epoch), x)"
RESUME = "model.load_state_dict(saved['net']) | for epoch in range(saved['at'], 9): | >BACK | >STEP"

OUTLINES = {
    "TL603": [
        f"{BATCHES} | >CLIP! | >if index % 4 == 3: | >>STEP | >>ZERO",
        f"{BATCHES} | >if index % 4: | >>continue | >CLIP | >STEP | >ZERO",
        f"{BATCHES} | >if index % 4 == 3: | >>STEP | >ZERO!",
        "for index, x in enumerate(data): | >if index % 4 == 0: | >>ZERO | >BACK | >if index % 4 == 3: | >>STEP",
        "for index, x in enumerate(data): | >ZERO | >if index % 5 == 0: | >>BACK | >>STEP",
        "for epoch in x: | >for x in data: | >>ZERO | >>BACK | >>if epoch % 2: | >>>STEP",
        "try: | >BACK | except RuntimeError: | >ZERO | STEP",
        "for i, x in enumerate(data): | >if other == 1: | >>ZERO | >BACK | >if i % other == 0: | >>STEP | >>ZERO",
        "def finish(opt): | >opt.step() | BACK | ZERO! | finish(optimizer)",
        f"{UPDATE} | CLIP! | other.zero_grad() | other(x).backward() | other.step()",
    ],
    "TL604": [
        "def finish(amp): | >amp.step(optimizer) | SCALED | CLIP! | finish(scaler)",
        "CLIP! | AMP | scaler.update()",
    ],
    "TL606": [
        "for _ in data: | >ZERO | >for x in data: | >>BACK | >>STEP!",
        "for _ in data: | >ZERO | >for i in range(4): | >>BACK | >>if i == 3: | >>>STEP",
        "def update(): | >BACK | >STEP! | for x in data: | >update()",
        "def update(clear): | >if clear: | >>ZERO | >BACK | >STEP! | for x in data: | >update(False)",
        "for x in data: | >if x.any(): | >>BACK | >>STEP | >else: | >>ZERO",
        "with other() as profile: | >for x in data: | >>BACK | >>profile.step()",
        "SGD | whole = nn.Sequential(nn.Sequential(model)) | for x in data: | >whole.zero_grad() | >BACK | >STEP",
        "optimizer.register_step_post_hook(lambda *_: ZERO) | for x in data: | >BACK | >STEP",
    ],
    "TL608": [
        "def shown(items): | >for item in items: | >>yield item | s = SAMPLER(data)! | for _ in x: "
        "| >for x in shown(LOADER(data, sampler=s)): | >>BACK",
    ],
    "TL609": [
        "for i, x in enumerate(data): | >if i % 9 == 0: | >>model.eval()! | >BACK | >STEP",
        "for x in data: | >model.eval() | >BACK | >STEP",
        "def fit(): | >model.train() | >while True: | >>print() | >BACK | >STEP | for _ in x: | >fit() | >model.eval()",
        "def run(fit): | >model.train(fit) | >if fit: | >>BACK | >>STEP | for _ in data: | >run(True) | >run(False)",
    ],
    "TL610": [
        f"{NET} | {SCORE}!",
        f"{NET} | model.eval() | {SCORE}",
        f"{NET} | other(model) | {SCORE}",
        f"{NET.replace('Dropout()', 'Dropout(0.0)')} | {SCORE}",
        f"{NET} | >with torch.no_grad(): | >>label = model(x)",
        f"{NET} | with torch.no_grad(): | >for i in range(9): | >>x = model(x)",
    ],
    "TL611": [
        "model.eval() | for x in data: | >with torch.autocast('cuda'): | >>print(model(x))!",
        "model.eval() | for x in data: | >with other(): | >>print(model(x))",
        "model.eval() | total = 0 | for x in data: | >total += model(x).sum() | total.backward()",
        "model.requires_grad_(False) | model.eval() | for x in data: | >print(model(x))",
        "def score(): | >model.eval() | >for x in data: | >>print(model(x)) | with torch.no_grad(): | >score()",
    ],
    "TL612": [
        f"{PLAN}StepLR(optimizer, 2) | for x in data: | >BACK | >plan.step()! | >STEP | >ZERO",
        f"{PLAN}StepLR(optimizer, 2) | for _ in range(x): | >plan.step() | for x in data: | >BACK | >STEP | >ZERO",
        f"{PLAN}StepLR(optimizer, 2) | for x in data: | >plan.step(x) | >BACK | >STEP | >ZERO",
        "for x in data: | >other.step() | >BACK | >STEP | >ZERO",
    ],
    "TL613": [
        f"{PLAN}OneCycleLR(optimizer, 1, epochs=x, steps_per_epoch=len(data)) | {EPOCHS} | >plan.step()!",
        f"{PLAN}CosineAnnealingLR(optimizer, x) | {EPOCHS} | >plan.step()",
        f"{PLAN}CosineAnnealingLR(optimizer, x) | {EPOCHS} | >>plan.step(epoch + batch)",
        f"{PLAN}CosineAnnealingLR(optimizer, len(other)) | {EPOCHS} | >plan.step()",
        f"{PLAN}StepLR(optimizer, 2)! | {EPOCHS} | >print(plan.get_last_lr())",
        f"{PLAN}StepLR(optimizer, 2) | {EPOCHS} | >other(plan)",
        f"{PLAN}StepLR(optimizer, 2) | {EPOCHS} | return plan",
    ],
    "TL614": [
        "for x in data: | >if other: | >>SCALED | >else: | >>BACK | >if other: | >>AMP | >>scaler.update() "
        "| >else: | >>STEP",
        "SCALED | STEP!",
        "SCALED | scaler.undo(model) | STEP",
        "for x in data: | >SCALED | >AMP | >other(scaler)",
        "scaler = torch.amp.GradScaler(enabled=False) | SCALED | STEP",
        "for x in data: | >SCALED | >for opt in other: | >>scaler.step(opt) | >scaler.update()",
    ],
    "TL615": [
        "for _ in range(x): | >model(x).mean().backward()! | STEP",
        "for _ in range(x): | >loss = model(x).mean() | >loss /= x | >loss.backward() | STEP",
        "for _ in range(x): | >other.backward(model(x).mean()) | STEP",
    ],
    "TL616": [
        f"SGD | model.body.head = nn.Linear(2, 2).cuda()! | {UPDATE}",
        f"SGD | model.head = nn.Linear(2, 2) | SGD | {UPDATE}",
        f"SGD | model.head = nn.Dropout() | {UPDATE}",
        f"SGD | other.head = nn.Linear(2, 2) | {UPDATE}",
    ],
    "TL617": [
        "loss = model(x).sum() | loss += float(F.l1_loss(model(x), x))! | loss.backward()",
        "extra = F.l1_loss(model(x), x).item()! | (model(x).sum() + other.weight * extra).backward()",
        "loss = model(x).sum() | (loss - loss.item()).backward()",
        "(model(x) * (x - other(x).item())).sum().backward()",
        "(model(x).sum() + x.sum().item()).backward()",
    ],
    "TL618": [
        "with torch.inference_mode(): | >y = other(x).argmax(1) | F.cross_entropy(model(x), y.view(-1)).backward()!",
        "with torch.inference_mode(): | >y = other(x) | >print(F.mse_loss(model(x), y)) | BACK",
        "with torch.inference_mode(False): | >y = other(x) | F.mse_loss(model(x), y).backward()",
    ],
    "TL108": [
        f"saved = torch.load(x)! | {RESUME} | {SAVE}",
        f"saved = torch.load(x) | other(saved) | {RESUME} | {SAVE}",
        f"saved = torch.load(x) | optimizer.load_state_dict(other) | {RESUME} | {SAVE}",
    ],
}


@pytest.mark.parametrize(("code", "outline"), [(code, line) for code, lines in OUTLINES.items() for line in lines])
def test_outline(code, outline):
    check(program(outline, code), code)


@pytest.mark.parametrize(("clearing", "mark"), [("", "  # expect: TL606"), ("self.optimizer.zero_grad()", "")])
def test_a_method_that_makes_a_whole_update_needs_no_loop(clearing, mark):
    agent = f"""
        class Agent:
            def __init__(self, net):
                self.net, self.optimizer = net, torch.optim.Adam(net.parameters())

            def learn(self, x):
                self.net(x).sum().backward()
                self.optimizer.step(){mark}
                {clearing}
        """
    check(agent, "TL606")


def test_a_mistake_is_reported_in_the_first_file_that_shows_it(tmp_path):
    epoch = "def epoch(net, opt, data, update):\n    for x in data:\n        {}\n"
    update = "def update(loss, opt):\n    loss.backward()\n    opt.step()\n"
    main = "from engine import epoch, update\ndef main(net, data):\n    opt = torch.optim.SGD(net.parameters())\n"
    main += "    for _ in data:\n        epoch(net, opt, data, update){}"
    for body, mark in [("update(net(x), opt)", "  # expect: TL606"), ("net(x).backward(); opt.step()", "")]:
        (tmp_path / "engine.py").write_text(IMPORTS + epoch.format(body) + update)
        check(IMPORTS + main.format(mark), "TL606", tmp_path / "main.py")


def test_a_lightning_step_keeps_its_loss():
    module = """
        import lightning
        import torch.nn.functional as F
        class Task(lightning.LightningModule):
            def training_step(self, x):
                loss = F.l1_loss(self.net(x), x)
                self.losses.append(loss)  # expect: TL602
                self.shown.append(loss.detach())
                self.last = loss
                return {"loss": loss}
        """
    check(module, "TL602")


@pytest.mark.parametrize(
    ("code", "outline"),
    [
        ("TL606", "first, second = self.optimizers() | self.manual_backward(self.net(x).sum()) | first.step()!"),
        ("TL617", "return F.l1_loss(self.net(x), x) + self.net(x).sum().item()!"),
        ("TL618", "with torch.inference_mode(): | >y = self.teacher(x) | return F.mse_loss(self.net(x), y)!"),
    ],
)
def test_lightning_runs_the_loop(code, outline):
    method = program(outline, code, "method").replace("fit(", "training_step(")
    head = "import lightning\nclass Task(lightning.LightningModule):\n    def __init__(self, net, teacher):\n"
    check(method.replace("class Trainer:", f"{head}        self.net, self.teacher = net, teacher"), code)


def test_a_script_may_load_another_model_once_it_has_trained():
    outline = "model = other() | SGD | def fit(): | >for x in data: | >>model.zero_grad() | >>BACK | >>STEP | fit()"
    check(program(f"{outline} | model = torch.load(x)", "TL606", "script"), "TL606")
