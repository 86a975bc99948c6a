"""TL6: findings don't depend on how a value travels, on what it is called, or on which file a helper stands in."""

import textwrap

import pytest

from tests.linting import IMPORTS, check, fix, lint, snippet
from tests.rules.test_training_loops import program

EPOCH = "for epoch in data: | >for x in data: | >>ZERO | >>BACK | >>STEP"
PASSES = "for _ in x: | >for x in loader: | >>BACK"
LOSS = "total = 0 | kept = [] | for x in data: | >loss = F.l1_loss(model(x), x) | >loss.backward()"
TWO = "both = {k: torch.optim.SGD(other[k].parameters()) for k in 'gd'}"


@pytest.mark.parametrize(
    ("code", "outline"),
    [
        ("TL601", "p: object = x.softmax(1) | q, n = p, 1 | F.cross_entropy(q, x)!"),
        ("TL601", "out = {'p': x.softmax(1), 'raw': x} | F.nll_loss(out['p'], x)! | F.cross_entropy(out['raw'], x)"),
        ("TL601", "if x: | >p = x.softmax(1) | else: | >p = x.softmax(0) | F.cross_entropy(p, x)!"),
        ("TL601", "parts = [] | for y in data: | >parts.append(y.softmax(1)) | F.cross_entropy(torch.cat(parts), x)!"),
        ("TL601", "loss = nn.CrossEntropyLoss() | pair = (loss, 1) | pair[0].forward(x.softmax(1), x)!"),
        ("TL601", "net = nn.DataParallel(nn.Sequential(nn.Softmax(1))) | F.cross_entropy(net(x), x)!"),
        ("TL601", "p = x.softmax(1) | q = p.view(-1) | q.log_() | F.nll_loss(p, x)"),
        ("TL601", "p = x.softmax(1) | p[0] += 1 | F.nll_loss(p, x)"),
        ("TL601", "mode = 'none' | F.nll_loss(x.softmax(1), x, reduction=mode)"),
        ("TL602", f"{LOSS} | >total: float = total + loss!"),
        ("TL602", f"{LOSS} | >total, n = total + loss, 1!"),
        ("TL602", f"{LOSS} | >weighted = loss * len(x) | >total += weighted!"),
        ("TL602", f"{LOSS} | >row = dict(loss=loss) | >kept.append(row)!"),
        ("TL602", f"{LOSS} | >kept += [loss]!"),
        ("TL602", f"{LOSS} | >kept = kept + [loss]!"),
        ("TL602", f"{LOSS} | >kept.insert(0, loss)!"),
        ("TL602", f"sums = dict() | {LOSS} | >sums['a'] = sums.get('a', 0) + loss!"),
        ("TL602", f"{LOSS} | >row = (loss, 1) | >total += row[1]"),
        ("TL602", f"{LOSS} | >shown = loss.item() if x else loss | >total += shown"),
        ("TL602", f"{LOSS} | >with torch.no_grad(): | >>half = loss / 2 | >total += half"),
        ("TL603", "same = optimizer | BACK | same.zero_grad()! | STEP"),
        ("TL603", "SGD | wrapped = nn.DataParallel(model) | BACK | wrapped.zero_grad()! | STEP"),
        ("TL603", f"{TWO} | BACK | both['g'].zero_grad()! | both['g'].step()"),
        ("TL603", f"{TWO} | BACK | both['d'].zero_grad() | both['g'].step()"),
        ("TL603", "BACK | other[x].zero_grad() | other[data].step()"),
        (
            "TL603",
            "ZERO | BACK | weights = list(model.parameters()) | nn.utils.clip_grad_norm_(weights, 1) | STEP | CLIP",
        ),
        ("TL604", "amp, opt = scaler, optimizer | SCALED | CLIP! | amp.step(optimizer=opt)"),
        ("TL604", "loss = scaler.scale(x) | pair = [loss] | pair[0].backward() | CLIP! | AMP"),
        ("TL604", "off = False | scaler = torch.amp.GradScaler(enabled=off) | SCALED | CLIP | AMP"),
        ("TL605", "p, q = model.parameters(), 1! | other(p) | other(p)"),
        ("TL605", "other(p := model.parameters())! | other(p)"),
        ("TL605", "p = model.parameters()! | q = p | other(p) | other(q)"),
        ("TL605", "p = model.parameters()! | other(filter(x, p)) | other(p)"),
        ("TL605", "p = model.parameters() | q = filter(x, p)! | other(q) | other(q)"),
        ("TL605", "p = model.parameters()! | torch.optim.SGD([dict(params=p)]) | other(p)"),
        ("TL605", "p = model.parameters() | {'a': lambda: other(p), 'b': lambda: list(p)}[x]()"),
        ("TL605", "for p in [model.parameters(), other.parameters()]: | >other(p)"),
        ("TL605", "each = [m.parameters() for m in data] | other(each[0]) | other(each[1])"),
        (
            "TL605",
            "groups = [{'params': model.parameters()}] | other(groups) | for _ in x: | >other(groups[0]['params'])",
        ),
        ("TL606", "SGD | pair = (optimizer, 1) | for x in data: | >BACK | >pair[0].step()!"),
        ("TL606", "SGD | for x in data: | >BACK | >same = optimizer | >same.step()!"),
        ("TL606", "SGD | wrapped = nn.DataParallel(model) | for x in data: | >BACK | >STEP | >reset(wrapped)"),
        ("TL606", "SGD | state = {'opt': optimizer} | for x in data: | >BACK | >STEP | >reset(state)"),
        ("TL606", "SGD | for x in data: | >BACK | >STEP | >g = x.grad | >g.zero_()"),
        ("TL606", "SGD | for x in data: | >BACK | >STEP | >x.grad.data *= 0"),
        ("TL606", "SGD | for x in data: | >BACK | >STEP | >x.grad[:] = 0"),
        ("TL606", "SGD | for x in data: | >BACK | >STEP | >x.grad.data = other"),
        ("TL606", "SGD | for x in data: | >BACK | >x.grad.data.clamp_(-1, 1) | >STEP!"),
        ("TL606", "SGD | for x in data: | >BACK | >STEP | >del x.grad"),
        ("TL606", "SGD | for x in data: | >BACK | >STEP | >x.grad, other.grad = None, None"),
        ("TL608", f"options = dict(sampler=SAMPLER(data))! | loader = LOADER(data, **options) | {PASSES}"),
        (
            "TL608",
            f"loaders = {{'train': LOADER(data, sampler=SAMPLER(data))}}! | loader = loaders['train'] | {PASSES}",
        ),
        ("TL608", f"loader = LOADER(data, sampler=SAMPLER(data)) | {PASSES} | other({{'train': loader}})"),
        ("TL608", f"loader = other.prepare(LOADER(data, sampler=SAMPLER(data))) | {PASSES}"),
        ("TL608", f"loader = LOADER(data, sampler=SAMPLER(data)) | other.register(loader) | {PASSES}"),
        (
            "TL608",
            "loaders = [LOADER(d, sampler=SAMPLER(d)) for d in data] | for a in loaders: | >for x in a: | >>BACK",
        ),
        ("TL609", f"{EPOCH} | >net, n = model, 1 | >net.eval()!"),
        (
            "TL609",
            "for e in x: | >model.train() | >for i in x: | >>BACK | >>STEP | >>if i == 9 and e % 2: | >>>model.eval()",
        ),
        ("TL609", f"{EPOCH} | >model.module.eval()!"),
        ("TL609", f"off = False | {EPOCH} | >model.train(mode=off)!"),
        ("TL609", f"{EPOCH} | >model.eval() | >net = model | >net.train()"),
        ("TL609", f"{EPOCH} | >model.eval() | >state = dict(net=model) | >validate(state)"),
        ("TL609", "for i in data: | >other[i](x).backward() | >STEP | >other[i].eval()"),
        ("TL609", "for model in other: | >for x in data: | >>BACK | >>STEP | >>model.eval()!"),
    ],
)
def test_other_spellings(code, outline):
    check(program(outline, code), code)


TRAIN = "for x in data:\n    opt.zero_grad()\n    net(x).sum().backward()\n    opt.step()"
STEPS = "for x in data:\n    net(x).sum().backward()\n    opt.step()"
SGD = "opt = torch.optim.SGD(net.parameters())"
LOADER = "torch.utils.data.DataLoader(data, sampler=torch.utils.data.DistributedSampler(data))"
EPOCHS = "for epoch in range(2):\n    for x in loader:\n        net(x).backward()"
LOSSES = "total = 0\nfor x in data:\n    loss = F.l1_loss(net(x), x)\n    loss.backward()\n"


@pytest.mark.parametrize("is_imported", [False, True])
@pytest.mark.parametrize(
    ("code", "helper", "caller"),
    [
        ("TL601", "def helper(x):\n    return x.softmax(1), x", "p, raw = helper(data)\nF.nll_loss(p, raw)  # here"),
        ("TL601", "def helper(p, y):\n    return F.cross_entropy(p, y)", "helper(data.softmax(1), data)  # here"),
        (
            "TL601",
            "def helper(p, raw):\n    if raw:\n        return F.nll_loss(p, p)",
            "helper(data.softmax(1), False)",
        ),
        ("TL601", "def helper():\n    return nn.NLLLoss()", "loss = helper()\nloss(data.softmax(1), data)  # here"),
        ("TL602", "def helper(t):\n    return t / 2", f"{LOSSES}    total += helper(loss)  # here"),
        (
            "TL602",
            "def helper(t):\n    return t.item() if hasattr(t, 'item') else t",
            f"{LOSSES}    total += helper(loss)",
        ),
        (
            "TL603",
            "def helper(n):\n    n(1).backward()",
            "net(1).backward()\nopt.zero_grad()\n_ = helper(net)\nopt.step()",
        ),
        ("TL605", "def helper(n):\n    return n.parameters()", "p = helper(net)  # here\ntorch.optim.SGD(p)\nlist(p)"),
        ("TL605", "def helper(n):\n    return n.parameters()", "torch.optim.SGD(helper(net))\nlist(helper(net))"),
        ("TL605", "def helper(p):\n    print(p)", "p = net.parameters()\nhelper(p)\ntorch.optim.SGD(p)"),
        ("TL605", "def helper(p):\n    return [*p], [*p]", "helper(net.parameters())  # here"),
        ("TL606", "def helper(n):\n    return torch.optim.SGD(n.parameters())", f"opt = helper(net)\n{STEPS}  # here"),
        ("TL606", "def helper(n):\n    print(n)", f"{SGD}\n{STEPS}  # here\n    helper(net)"),
        ("TL606", "def helper(o):\n    o.zero_grad()", f"{SGD}\n{STEPS}\n    helper(opt)"),
        ("TL606", "def helper(ws):\n    for w in ws:\n        w.grad = None", f"{SGD}\n{STEPS}\n    helper(data)"),
        ("TL607", "def helper(t):\n    return torch.tensor(t)", "helper(F.l1_loss(data, data)).backward()  # here"),
        ("TL607", "def helper(t):\n    t.backward()", "helper(torch.tensor(F.l1_loss(data, data)))  # here"),
        ("TL608", "def helper(s):\n    s.sampler.set_epoch(1)", f"loader = {LOADER}\n{EPOCHS}\n    helper(loader)"),
        (
            "TL608",
            f"def helper(data):\n    return {LOADER}",
            "for _ in data:\n    for x in helper(data):\n        x.backward()",
        ),
        ("TL609", "def helper(n):\n    n.eval()", f"{TRAIN}\n    helper(net)  # here"),
        ("TL609", "def helper(n):\n    n.eval()\n    n.train()", f"{TRAIN}\n    helper(net)"),
        ("TL609", "def helper(n, path=None):\n    if path:\n        n.eval()", f"{TRAIN}\n    helper(net)"),
        ("TL609", "def helper(n):\n    print(n)", f"{TRAIN}\n    net.eval()  # here\n    helper(net)"),
        ("TL609", "def helper(n):\n    unseen(n)", f"{TRAIN}\n    net.eval()\n    helper(net)"),
        (
            "TL609",
            "def helper(net, opt, data):\n" + textwrap.indent(TRAIN, "    "),
            "for _ in data:\n    helper(net, opt, data)\n    net.eval()  # here",
        ),
    ],
)
def test_a_helper_counts_in_any_file(code, helper, caller, is_imported, tmp_path):
    (tmp_path / "tools.py").write_text(f"{IMPORTS}{helper}\n")
    body = textwrap.indent(caller.replace("# here", f"# expect: {code}"), "    ")
    head = "from tools import helper" if is_imported else helper
    check(f"{IMPORTS}{head}\ndef fit(net, opt, data):\n{body}", code, tmp_path / "train.py")


@pytest.mark.parametrize(
    ("step", "mark"), [("best = copy.deepcopy(self.net)", "  # expect: TL609"), ("self.renew()", "")]
)
def test_a_model_that_is_replaced_in_the_loop_starts_afresh(step, mark):
    trainer = f"""
        import copy, torch
        class Trainer:
            def renew(self):
                self.net = torch.nn.Dropout()

            def score(self):
                self.net.eval()

            def fit(self, data):
                for x in data:
                    self.net(x).backward()
                    self.optimizer.step()
                    self.score(){mark}
                    {step}
                self.net = best
        """
    check(trainer, "TL609")


def test_a_loader_from_another_file_is_reported_at_the_call(tmp_path):
    helper = f"def helper(data):\n    return {LOADER}, 1"
    caller = "def fit(net, data):\n    loader, _ = helper(data){}\n" + textwrap.indent(EPOCHS, "    ")
    (tmp_path / "tools.py").write_text(f"{IMPORTS}{helper}\n")
    check(f"{IMPORTS}from tools import helper\n" + caller.format("  # expect: TL608"), "TL608", tmp_path / "train.py")
    check(f"{helper}  # expect: TL608\n{caller.format('')}", "TL608")


@pytest.mark.parametrize(
    ("code", "outline", "copies"),
    [("TL604", "SCALED | CLIP | AMP", 30), ("TL606", "SGD | for x in data: | >BACK | >STEP", 105)],
)
def test_a_long_script_is_judged_as_a_short_one(code, outline, copies):
    assert len(lint(program(" | ".join([outline] * copies), code, "script"), code)) == copies


@pytest.mark.parametrize(
    ("code", "before", "after"),
    [
        ("TL601", "pair = (x.softmax(1), 1) | other(pair) | F.cross_entropy(pair[0], x)", None),
        ("TL602", f"{LOSS} | >same = loss | >total += same", f"{LOSS} | >same = loss | >total += same.detach()"),
        ("TL602", f"{LOSS} | >row = [loss] | >kept.append(row)", None),
        ("TL602", f"{LOSS} | >shown = loss if x else other | >total += shown", None),
        ("TL604", "SCALED | CLIP | amp = scaler | amp.step(optimizer)", None),
    ],
)
def test_a_value_that_travelled_gets_no_safe_fix(code, before, after):
    source = program(before, code)
    assert lint(source, code)
    assert fix(source, code, unsafe=False) == source
    assert fix(source, code) == program(after or before, code)


def test_a_loss_that_is_only_one_choice_is_not_safely_detached():
    source = snippet(
        """
        def fit(net, data, first):
            total = 0
            for x in data:
                a, b = F.l1_loss(net(x), x), F.mse_loss(net(x), x)
                (a if first else b).backward()
                total += a
            return total
        """
    )
    assert [found.fix.is_safe for found in lint(source, "TL602")] == [False]


def test_a_model_with_many_parts_is_still_switched_back():
    parts = "".join(f"        self.part{number} = nn.Dropout()\n" for number in range(200))
    net = f"class Net(nn.Module):\n    def __init__(self):\n{parts}"
    loop = "for x in data:\n    net.train()\n    net(x).backward()\n    opt.step()\n    net.eval()"
    check(f"{net}def make():\n    return Net()\nnet = make().cuda()\n{SGD}\n{loop}", "TL609")
