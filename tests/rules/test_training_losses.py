"""TL601, TL602 and TL607: what goes into a loss, and what becomes of its graph."""

import textwrap

import pytest

from tests.linting import check, fix, snippet


def function(body):
    return "def f(model, optimizer, criterion, batches, x, y):\n" + textwrap.indent(textwrap.dedent(body), "    ")


def module(forward, init="self.fc = nn.Linear(2, 2)"):
    indented = [textwrap.indent(textwrap.dedent(each), " " * 8) for each in (init, forward)]
    return "class Net(nn.Module):\n    def __init__(self):\n{}\n    def forward(self, x, y):\n{}\n".format(*indented)


def loop(line, before="total = 0", backward="loss.backward()", after="return total"):
    body = textwrap.indent(f"loss = criterion(model(x), y)\n{backward}\n{line}", "    ")
    return function(f"{before}\nfor x, y in batches:\n{body}\n{after}")


@pytest.mark.parametrize(
    "code",
    [
        function("F.cross_entropy(F.softmax(x, 1), y)  # expect: TL601"),
        function("F.cross_entropy(target=y, input=torch.softmax(x, 1))  # expect: TL601"),
        function("p = x.softmax(-1)\nF.nll_loss(p.view(-1, 3), y)  # expect: TL601"),
        function("p = nn.Softmax(dim=1)(x)\nnn.KLDivLoss()(p[y], y)  # expect: TL601"),
        function("loss = nn.BCEWithLogitsLoss().to(x.device)\nloss(x.sigmoid().squeeze(1), y)  # expect: TL601"),
        "from torch import softmax as s\nfrom torch.nn.functional import cross_entropy as ce\n"
        + function("ce(s(x, 1), y)  # expect: TL601"),
        module(
            "return self.loss(self.act(x), y)  # expect: TL601", "self.act = nn.Softmax(1)\nself.loss = nn.NLLLoss()"
        ),
        module("return self.fc(x).softmax(1)") + "net = Net()\nF.cross_entropy(net(a, b), b)  # expect: TL601",
        "net = nn.Sequential(nn.Linear(2, 2), nn.Softmax(1))\nF.cross_entropy(net(a), b)  # expect: TL601",
        function("criterion(x.softmax(1), y)  # expect: TL601") + "\nf(1, 2, nn.CrossEntropyLoss(), 3, a, b)",
        function("F.cross_entropy(torch.cat([x.softmax(1), y.softmax(1)]), y)  # expect: TL601"),
        function("F.cross_entropy(torch.cat([x.softmax(1), y]), y)"),
        function("F.cross_entropy(x, y.softmax(1))"),
        function("F.cross_entropy(x.log_softmax(1), y)"),
        function("F.nll_loss(x.softmax(1).log(), y)"),
        function("F.nll_loss(torch.log(x.softmax(1) + 1e-8), y)"),
        function("p = x.softmax(1)\np.log_()\nF.nll_loss(p, y)"),
        function("-F.nll_loss(x.softmax(1), y, reduction='none')"),
        function("nn.BCELoss()(x.sigmoid(), y)\nF.binary_cross_entropy(x.sigmoid(), y)"),
        function("p = x.sigmoid()\n(1 - p) ** 2 * F.binary_cross_entropy_with_logits(x, y)"),
        function("F.cross_entropy(x.softmax(1) * 30, y)"),
        function("if y is None:\n    x = x.softmax(1)\nF.cross_entropy(x, y)"),
        function("loss = nn.BCEWithLogitsLoss() if y else nn.BCELoss()\nloss(x.sigmoid(), y)"),
        module("return x if self.training else x.softmax(1)") + "F.cross_entropy(Net()(a, b), b)",
        "net = nn.Sequential(nn.Softmax(1))\nnet.append(nn.Linear(2, 2))\nF.cross_entropy(net(a), b)",
    ],
)
def test_activation_before_loss(code):
    check(code, "TL601")


def test_activation_at_the_end_of_an_imported_model(tmp_path):
    (tmp_path / "net.py").write_text(snippet(module("return self.fc(x).softmax(1)")))
    code = "import torch\nfrom net import Net\ntorch.nn.CrossEntropyLoss()(Net()(a, b), b)  # expect: TL601"
    assert check(code, "TL601", tmp_path / "train.py")[0].fix is None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("F.cross_entropy(F.softmax(x / 2, 1), y)", "F.cross_entropy(x / 2, y)"),
        ("F.cross_entropy(F.softmax(x / 2, 1).view(-1), y)", "F.cross_entropy((x / 2).view(-1), y)"),
        ("x = x.softmax(1)\nF.cross_entropy(x, y)", "F.cross_entropy(x, y)"),
        ("p = x.softmax(1)\nF.cross_entropy(p, y)", "F.cross_entropy(x, y)"),
        ("p = model(x).softmax(1)\nF.cross_entropy(p, y)", "p = model(x)\nF.cross_entropy(p, y)"),
        ("p = x.softmax(1)\nreturn F.cross_entropy(p, y), p", "p = x.softmax(1)\nreturn F.cross_entropy(x, y), p"),
        (
            "p = model(x).softmax(1)\nreturn F.cross_entropy(p, y), p",
            "p_logits = model(x)\np = p_logits.softmax(1)\nreturn F.cross_entropy(p_logits, y), p",
        ),
        (
            "x = F.softmax(x, 1)\nreturn F.nll_loss(x, y), x",
            "x_logits = x\nx = F.softmax(x_logits, 1)\nreturn F.nll_loss(F.log_softmax(x_logits, 1), y), x",
        ),
        ("p = x.softmax(1)\nreturn F.kl_div(p, y), p", "p = x.softmax(1)\nreturn F.kl_div(x.log_softmax(1), y), p"),
        ("p = F.softmax(\n    x, 1\n)\nF.nll_loss(p, y)", "p = F.log_softmax(\n    x, 1\n)\nF.nll_loss(p, y)"),
        ("F.nll_loss(nn.Softmax(dim=-1)(x), y)", "F.nll_loss(x.log_softmax(-1), y)"),
        ("F.cross_entropy(F.softmax(x,  # why\n    1), y)", None),
    ],
)
def test_logits_fix(before, after):
    reader = "print(nn, F)\n"  # Keeps the imports in use.
    assert fix(snippet(function(before)) + reader, "TL601") == snippet(function(after or before)) + reader


@pytest.mark.parametrize(
    "code",
    [
        loop("total += loss  # expect: TL602"),
        loop("total = total + loss * len(x)  # expect: TL602"),
        loop("total = 0.9 * total + 0.1 * loss  # expect: TL602"),
        loop("total.append((1, loss.cpu()))  # expect: TL602", "total = []"),
        loop("total['loss'] += loss  # expect: TL602", "total = {'loss': 0}"),
        loop("model.history['a'].append(loss)  # expect: TL602"),
        loop("total += loss  # expect: TL602", backward="y.scale(loss / 4).backward()"),
        loop("total += loss  # expect: TL602", backward="optimizer.backward(loss)"),
        loop("total += loss  # expect: TL602\nif y:\n    print(total)\n    total = 0"),
        "total = 0\nwhile a:\n    loss = net(a)\n    loss.backward()\n    total += loss  # expect: TL602",
        loop("total += loss.item() + float(loss) + loss.data + loss.detach()"),
        loop("with torch.no_grad():\n    total += loss"),
        loop("loss.detach_()\ntotal += loss"),
        loop("total = 0\ntotal += loss"),
        loop("total.append(loss)\nprint(total)\ntotal.clear()", "total = []"),
        loop("total.append(loss)", "total = Meter()"),
        loop("total += loss", backward="loss.backward(retain_graph=True)", after="(total / 2).backward()"),
        loop("total.append(loss)", "total = []", "loss.backward(retain_graph=True)", "sum(total).backward()"),
        loop("total += loss", backward="loss.backward(create_graph=True)"),
        loop("total += loss", backward="pass"),
        loop("total += y", backward="(loss * y).backward()"),
        loop("total += y", backward="loss.backward(y)"),
        loop("total = loss"),
        loop("total += loss\nif accelerator.sync_gradients:\n    total = 0"),
        loop("total += loss.item() if isinstance(loss, torch.Tensor) else loss"),
        loop("total += loss\nif model.syncs:\n    optimizer.step()\n    total = 0"),
        loop("total += loss  # expect: TL602\noptimizer.step()\nif model.logs:\n    total = 0"),
        "import chainer\n" + loop("total += loss"),
    ],
)
def test_loss_accumulated_with_graph(code):
    check(code, "TL602")


def test_detaching_is_safe_only_when_the_graph_is_freed():
    source = snippet(loop("total += (loss) * 2"))
    assert fix(source, "TL602", unsafe=False) == snippet(loop("total += (loss).detach() * 2"))
    retained = snippet(loop("total += loss", backward="loss.backward(retain_graph=True)"))
    assert fix(retained, "TL602", unsafe=False) == retained != fix(retained, "TL602")


def test_a_loss_that_may_be_a_number_is_not_detached():
    code = loop("total += loss  # expect: TL602", backward="if y:\n    loss = 0\nif loss:\n    loss.backward()")
    assert check(code, "TL602")[0].fix is None


@pytest.mark.parametrize(
    "code",
    [
        function("torch.tensor(F.mse_loss(model(x), y), requires_grad=True).backward()  # expect: TL607"),
        function("loss = torch.tensor(criterion(x, y), requires_grad=True)  # expect: TL607\nloss.backward()"),
        function(
            """
            losses = []
            for x in batches:
                losses.append(model(x).square().mean())
            total = torch.Tensor(losses).sum() / len(losses)  # expect: TL607
            total.backward()
            """
        ),
        function(
            """
            loss = F.l1_loss(model(x), y)
            loss += torch.as_tensor([F.mse_loss(x, y) for x in batches]).sum()  # expect: TL607
            loss.backward()
            """
        ),
        function("(x + 0.1 * torch.tensor([p.norm() for p in model.parameters()]).sum()).backward()  # expect: TL607"),
        function("(x + torch.tensor([criterion(x, y)]).mean()).backward()  # expect: TL607"),
        module("return self.fc(torch.tensor(self.fc(x)))  # expect: TL607"),
        module("h = self.fc(x).relu()\nreturn torch.tensor([h.sum(), h.mean()])  # expect: TL607"),
        module("return torch.tensor([0.5 * F.l1_loss(x, y)])  # expect: TL607"),
        module("return torch.tensor(x) + torch.tensor(self.fc(x).shape) + torch.tensor(self.fc(x).size(0))"),
        module("return torch.tensor([self.fc(x).sum().item()]) + torch.tensor(self.fc(x).detach())"),
        module("return torch.as_tensor(self.fc(x)) + torch.Tensor(self.fc(x))"),
        module("a, b = F.l1_loss(x, y), F.mse_loss(x, y)\nreturn a + b, torch.tensor([a, b])"),
        module("return torch.tensor([(self.fc(x).argmax(1) == y).float().mean()])"),
        module("with torch.no_grad():\n    h = self.fc(x)\nreturn torch.tensor(h)"),
        module("return F.mse_loss(self.fc(x), torch.tensor(self.fc(y)))"),
        module("self.last = torch.tensor(self.fc(x))\nreturn x"),
        module("return torch.tensor([self.nearest(x[0].item(), exact=True)])", "self.nearest = load()"),
        function("print(torch.tensor([F.mse_loss(x, y)]).mean())\nx.backward()"),
        function("h = torch.tensor(model(x), requires_grad=True)\nh.sum().backward()\nreturn h.grad"),
        function("(model(x) * torch.tensor(criterion(y))).sum().backward()"),
    ],
)
def test_tensor_rewrap_cuts_graph(code):
    check(code, "TL607")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.tensor([F.l1_loss(x, y), F.mse_loss(x, y)])", "torch.stack([F.l1_loss(x, y), F.mse_loss(x, y)])"),
        ("torch.tensor([self.fc(x)], device=x.device)", "torch.stack([self.fc(x)]).flatten().to(device=x.device)"),
        ("torch.tensor(self.fc(x) + 1, requires_grad=True)", "(self.fc(x) + 1).clone()"),
        ("torch.tensor([F.l1_loss(x, y), 0.0])", None),
        ("torch.tensor([[F.l1_loss(x, y)]])", None),
    ],
)
def test_rewrap_fix(before, after):
    source = snippet(module(f"return {before}  # expect: TL607"))
    check(source, "TL607")
    assert fix(source, "TL607") == source.replace(before, after or before)


@pytest.mark.parametrize(
    "body",
    [
        "if not isinstance(loss, torch.Tensor):\n    loss = torch.tensor(loss)\nloss.backward()",
        "if isinstance(loss, float):\n    loss = torch.tensor(loss)\nloss.backward()",
        "(loss if torch.is_tensor(loss) else torch.tensor(loss)).backward()",
        "if torch.is_tensor(loss):\n    torch.tensor(loss).backward()  # expect: TL607",
        "(loss / torch.tensor(loss)).backward()",
        "weights = torch.tensor([loss, loss]).softmax(0)\n(weights[0] * loss).backward()",
        "(torch.tensor(loss) * 2).backward()  # expect: TL607",
        "F.cross_entropy(torch.tensor(model(x)), y).backward()  # expect: TL607",
        "F.mse_loss(torch.tensor(model(x)), y).backward()",
    ],
)
def test_a_copy_that_converts_or_weighs_is_no_cut(body):
    check(function(f"loss = F.l1_loss(x, y)\n{body}"), "TL607")


def test_a_total_that_is_added_to_in_place():
    check(loop("total.add_(loss)  # expect: TL602", before="total = torch.zeros(())"), "TL602")
    check(loop("total.data.add_(loss)", before="total = torch.zeros(())"), "TL602")
