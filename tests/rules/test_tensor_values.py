"""TL410 to TL414, TL418 and TL419: each form that is reported, its look-alikes, and the text of the fixes."""

import textwrap

import pytest

from tests.linting import fix, lint, snippet

NET = """
class Block(nn.Module):
    def __init__(self, act=True):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        self.act = nn.ReLU() if act else nn.Identity()

    def forward(self, x):
        return self.act(self.proj(x))


class Gated(nn.Module):
    def __init__(self, gate):
        super().__init__()
        self.gate = nn.Linear(4, 4) if gate else None

    def forward(self, x):
        x = x.relu()
        if self.gate is not None:
            x = self.gate(x)
        return x


class Plain(nn.Module):
    def forward(self, x):
        return x * 2


class Net(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.proj = nn.Linear(4, 4)
        self.gate = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid())
        self.leaky = nn.LeakyReLU(0.1, True)
        self.block, self.plain = Block(), Block(act=False)
        self.gated = Gated(gate=True)
        self.stack = nn.Sequential(nn.Linear(4, 4), Block())
        self.either = Plain() if config.bias else Block()
        self.mixed = nn.ModuleList()
        self.mixed.append(nn.Linear(4, 4))
        self.mixed.append(nn.ReLU())
        self.observers = nn.ModuleList([torch.quantization.QuantStub() for _ in range(2)])
        self.table = nn.Parameter(torch.ones(4, 4))
        self.fixed = nn.Parameter(torch.ones(4), requires_grad=False)
        self.bias = config.bias
        self.inplace = config.inplace

    def forward(self, x: torch.Tensor, other, mask: torch.Tensor | None = None):
"""


def in_forward(body):
    return snippet(NET + textwrap.indent(body, " " * 8) + "\n        return y\n")


def rows(**by_code):
    return [(code, row) for code, group in by_code.items() for row in group]


REPORTED = rows(
    TL410=[
        "y = self.proj(x)\nx = F.dropout(x, 0.1)",
        "k, y = self.proj(x), x\ny = y.expand(2, 4)\ny = k.reshape(-1) + k\nprint(y)",
        "z = self.proj(x)\nz = z / 2\ny = x",
        "y = x.sum(-1)\ny = other.sum(-1)",
        "y = self.gate(x)\nz = self.proj(x)\ny = z.sum(-1)",
        "loss = F.mse_loss(x, other)\ny = loss * 2\nloss += x.abs().sum()",
        "for layer in self.mixed:\n    y = layer(x)",
        "for at in range(2):\n    y = self.proj(self.mixed[at](x))",
    ],
    TL411=[
        "y = self.table\ny += x",
        "self.table[0] = 0",
        "self.table[other] = 0",
        "for at in range(4):\n    y = self.table[at, ..., None]\n    y += 1",
        "self.table.T[0].zero_()",
        "self.proj.weight.clamp_(-1, 1)",
        "F.relu(self.table, inplace=True)",
        "for weight in self.parameters():\n    weight.mul_(0.9)",
        "for name, weight in self.proj.named_parameters():\n    weight.mul_(0.9)",
        "other.weight.normal_()",
        "for layer in other:\n    y = layer.bias.view(2, -1)\n    y[0] += 1\n    layer.bias = nn.Parameter(y.view(-1))",
        "if isinstance(other, nn.Linear):\n    other.bias[0] = 1",
        "y = torch.zeros(3, requires_grad=True)\ny += 1",
    ],
    TL412=[
        "y = self.gate(x)\ny *= x",
        "z = self.gate(x)\nz *= 2\ny, state = other(x, z)",
        "y = x * 2\nfor at in range(3):\n    y = self.proj(y).relu()\ny += x",
        "for at in range(3):\n    y = self.proj(x)\n    if at:\n        y = y.relu()\n    y += x",
        "y = self.block(x)\ny += x",
        "y = self.stack(x)\ny += x",
        "y = self.either(x)\ny += x",
        "y = self.leaky(self.proj(x))\ny += x",
        "y = self.proj(x).exp().view(-1)\ny[0] = 0",
        "y = self.proj(x).tanh()\ny[:, 0] *= 2",
        "y = F.dropout(self.proj(x).relu(), 0.1, self.training, True)",
        "y, k = self.proj(x).chunk(2, -1)\ny *= 0.5",
        "y = self.proj(x)\ny /= y.norm(dim=-1, keepdim=True)",
        "y = x * 2\nz = self.gate(y)\ny += z",
        "mask += x\ny = mask",
        "x *= 2\ny = x",
        "z = self.gate(x)\nz *= 2\ny = 0\nother.backward(z.sum())",
        "kept = x\nx *= 2\ny = x + kept",
        "y = self.gate(x)\nz = y\nz *= 2\nself.last = z",
        "z = self.gate(x)\nz *= 2\ny = 0\ny += z.sum()",
        "y = self.gate(x)\nif mask is not None:\n    y = y * mask\ny /= 2",
    ],
    TL413=[
        "y = x + mask if mask else x",
        "if self.training and not self.proj.bias:\n    y = x",
        "y = nn.Linear(4, 4, self.proj.bias)",
        "if isinstance(other, nn.Conv2d):\n    y = nn.Conv2d(4, 4, 1, bias=other.bias)",
        "y = bool(self.table)",
    ],
    TL414=[
        "y = (x > 0).nonzero().cpu().squeeze()",
        "found = torch.argwhere(x)\ny = x[torch.squeeze(found)]",
        "y = [str(score) for score in x.squeeze().cpu().tolist()]",
    ],
    TL418=[
        "x[:-other] = x[other:]",
        "x[..., 1:] -= x[..., :-1]",
        "x[0, 1:other] = x[0, : other - 1]",
        "x[:, 1:4, :] = x[:, 0:3]",
        "x[:, 1:].copy_(x[:, :-1])",
        "y = other.clone()\nearlier = y[:, :-1]\ny[:, 1:] = earlier",
    ],
    TL419=[
        "x = x.to(torch.float32)\nx = x * x.var()\ny = (self.table * x).to(x.dtype)",
        "x = x.float()\ndtype = x.dtype\ny = F.softmax(x, -1).to(dtype=dtype)",
    ],
)
QUIET = rows(
    TL410=[
        "y = torch.zeros_like(x)\ny = self.proj(x)",
        "y = (torch.zeros_like(x) - 1).long()\ny = self.proj(x)",
        "y = self.proj(x)\n# TODO: use it\nx = F.dropout(x, 0.1)",
        "if other:\n    z = self.proj(x)\n    y = x\nelse:\n    z = self.gate(x)\n    y = z",
        "y = x\nif other:\n    z = x.exp()\n    z = z * mask\nelse:\n    z = x.sin()\n    y = z",
        "y = torch.empty(0).to(x)\ny = self.proj(x)",
        "y = self.proj(x)\ny = self.proj(x).flatten(1)",
        "y, z = self.proj(x).chunk(2)\ny = F.normalize(y)\nz = F.normalize(z)",
        "y = self.proj(x)\nx = self.gate(x)\n# y = y * x",
        "y = x.sum(-1)\nz = self.proj(x)\ny = z.sum(-1)",
        "mask = mask.float()\nmask = (1 - mask) * -100\ny = x",
        "y = x\nunused = self.proj(x)\nunused = self.gate(x)",
        "y = self.proj(x)\nx = x.transpose(0, 1)",
        "y = self.proj(x)\nx += 1",
        "y = self.proj(x)\nx = self.observers[0](x)",
        "y = self.proj(x)\ny = self.proj(x)",
        "y = self.proj(x)\nx = other.observe(x)",
        "for _ in other:\n    x = self.proj(x := x + 1) + x\ny = x",
        "y = self.proj(x)\nrow = y[0]\nrow += 1",
        "y = self.proj(x)\nif other:\n    y = self.gate(x)",
        "y = x\nread = lambda: y\ny = self.proj(x)\ny = read()",
        "y = x\nfor layer in self.mixed:\n    y = layer(y)",
        "for layer in self.mixed:\n    y, x = layer(x)",
        "for layer in self.mixed:\n    y = layer(x)\n    other.append(y)",
        "for at in range(2):\n    y = other[at] = self.mixed[at](x)",
        "for step in other:\n    y = self.proj(step)",
    ],
    TL411=[
        "self.fixed.mul_(2)",
        "y = self.table[other[0]]\ny += x",
        "self.table.detach().zero_()",
        "self.table[self.table > 0].zero_()",
        "nn.init.zeros_(self.table[0])",
        "self.table.grad.mul_(2)",
        "with torch.no_grad():\n    self.table += 1",
        "with torch.set_grad_enabled(other):\n    self.table += 1",
        "self.table.requires_grad_(False)\nself.table += 1",
        "y = self.table.t().reshape(-1)\ny += 1",
        "y = self.table * 2\ny += 1",
        "y = [self.table]\ny[0] = x",
        "y = other\nif 'net' in y:\n    y = y['net']\nfor key, p in self.named_parameters():\n    y[key] = p",
        "y = {}\nfor at in other:\n    y[at] = x * 2\n    y[at][:2].zero_()\n    y[at] = nn.Parameter(y[at])",
        "other.weight += 1",
        "other.requires_grad = False\nother += other.grad",
        "for average in other.parameters():\n    average.mul_(0.9)",
    ],
    TL412=[
        "y = self.proj(x)\ny += x",
        "y = self.plain(x)\ny += x",
        "y = x * 2\nz = self.gate(y)\nfor _ in other:\n    y = y * z\ny += z",
        "y, k = self.proj(x).split(2, -1)\ny = y.contiguous()\ny += 1",
        "def inverse(z):\n    return torch.reciprocal(z)\ny = inverse(mask.sum(1))\ny[y > 9] = 0",
        "y = self.gated(x)\ny += x",
        "y = self.gate(x).clone()\ny *= x",
        "y = F.leaky_relu(self.proj(x))\ny += x",
        "y = self.proj(x).detach().exp()\ny += x",
        "y = torch.arange(4.0).exp()\ny[0] = 0",
        "y = self.gate(x)\nif not self.training:\n    y *= 2",
        "y = self.gate(x)\nwith torch.no_grad():\n    y[0] = 0",
        "if self.inplace:\n    x *= 2\ny = x",
        "y = self.proj(x)\ny /= y.norm().item()",
        "y = x * 2\ny = self.proj(y)\ny += x",
        "y = [self.gate(x)]\ny[0] = x",
        "y = dict()\nif self.bias:\n    y = self.either(x)\ny[other] = x",
        "y = x * 2\nfor at in range(3):\n    y = self.proj(y)\n    if at != 2:\n        y = y.relu()\ny += x",
        "y = x * 2\nfor at in other:\n    y, more = self.proj(y), at < 2\n    if more:\n        y = y.relu()\ny += x",
        "y = self.mixed[0](x)\ny += x",
        "first, second = self.mixed\ny = first(x)\ny += x",
        "x *= 2\nmask += x\ny = x.load_state_dict(other)",
        "y = mask.sum(1).sqrt()\ny[y < 1] = 1",
        "z = self.gate(x)\nz /= 2\ny = z.argmax(-1)",
        "z = torch.cdist(x, x)\nz[mask] = 9\ny, at = z.min(1)",
        "z = self.gate(x)\nz /= 2\nrows, columns = z.size()\ny = x * rows",
        "z = x.exp().masked_fill_(mask, 0)\ny = z.detach() * x",
        "z = self.proj(x)\ny = z.norm().item()\nz *= 2\ny = y * z",
        "y = [self.gate(x)]\ny += other",
        "other[0] = y = x",
        "y = x.squeeze_(-1)",
        "y = x.mul_(2)",
        "y = self.gate(x)\nif self.training:\n    y = y * 2\ny += x",
        "y = self.gate(x)\nif mask is not None:\n    y = y * mask\nother = mask.sum()\ny /= other",
        "y = self.either(x)\nif self.bias:\n    y += x",
        "y = self.gate(x)\nif other:\n    y = y.clone()\nif other:\n    y /= 2",
    ],
    TL413=[
        "y = x + 1 if self.bias else x",
        "y = x / mask.size() if mask else x",
        "layer = nn.Linear(4, 4, bias=False)\nbias = layer.bias\ny = x + bias if bias else x",
        "gain = nn.Parameter(torch.ones(1)) if other else None\ny = x * gain if gain else x",
        "y = x[:, -1] if mask else x\nprint(mask[0][0].shape)",
        "last = None\nfor at in other:\n    y = last if last else 0\n    token = x[at, at]\n    last = token",
        "if mask:\n    assert mask > 0\n    y = x * mask",
        "act = None\nif other:\n    act = self.proj(x)\ny = act(x) if act else x",
        "y = x + 1 if nn.LSTM(4, 4).bias else x",
        "if isinstance(other, nn.GRU) and other.bias:\n    y = x",
        "y = x + mask if mask is not None and mask.any() else x",
        "y = self.proj(x) if mask else x",
        "y = x * torch.tensor(mask) if mask else x",
        "y = x[mask.input_ids] if mask else x",
        "y = x\nif mask:\n    mask = other(mask)\n    y = mask['tokens']",
        "mask = mask or ''\ny = other[mask]",
        "score = None\nfor at in other:\n    score = x[at][at] + 1\ny = x if score else x * 2",
        "y = nn.Linear(other.in_features, 4, bias=other.bias)",
    ],
    TL414=[
        "y = x.squeeze()",
        "y = x.nonzero().squeeze(1)",
        "y = x.nonzero().squeeze().item()",
        "i = x.nonzero().squeeze()\nif len(i.shape) == 0:\n    i = i.unsqueeze(0)\ny = x[i]",
        "y = x.clone()\ny[x.nonzero().squeeze()] = 0",
        "y = x.nonzero().squeeze()\nif y.dim() == 0:\n    y = y[None]",
        "y = x.squeeze().tolist()",
        "y = x[other['train_mask'].nonzero().squeeze()]",
    ],
    TL418=[
        "other[1:] = other[:-1]",
        "y = x.numpy()\ny[1:] = y[:-1]",
        "x[:, 2:4] = x[:, :2]",
        "x[:, other:] = x[:, :other]",
        "x[:, :2] = x[:, -2:]",
        "x[:, 2:] += x[:, :2]",
        "x[0, 1:] = x[1, :-1]",
        "x[1::2] = x[:-1:2]",
        "x[:, 1:] = x[:, :-1] * 2",
    ],
    TL419=[
        "wide = x.float()\ny = wide.exp().type_as(x)",
        "x = x.float()\ny = x * self.table.type_as(x)",
        "x = x.float()\ny = (x > 0).type_as(x)",
        "if other:\n    x = x.float()\ny = x.exp().type_as(x)",
        "for step in other:\n    y = self.proj(x)\n    y = y.float()\n    x = (y + step).to(y.dtype)",
    ],
)
FIXED = rows(
    TL411=[("self.table += 1", None)],
    TL412=[
        ("y = self.gate(x)\ny *= x + 1", "y = self.gate(x)\ny = y * (x + 1)"),
        ("y = self.gate(x)\ny -= x * 2", "y = self.gate(x)\ny = y - x * 2"),
        ("y = self.gate(x)\ny = y.mul_(2)", "y = self.gate(x)\ny = y.mul(2)"),
        ("y = self.gate(x)\nz = y.mul_(2)", None),
        ("y = self.gate(x)\ny.zero_()", None),
        ("y = self.gate(x)\nrow = y[0]\nrow += 1", None),
    ],
    TL413=[
        ("y = x if not mask else x * mask", "y = x if mask is None else x * mask"),
        ("y = (mask or other or x) + 1", None),
        ("y = (mask or x) + 1", "y = (mask if mask is not None else x) + 1"),
    ],
    TL414=[("y = torch.squeeze(x.nonzero())", "y = torch.squeeze(x.nonzero(), -1)")],
)


@pytest.mark.parametrize(("code", "body"), REPORTED)
def test_reported(code, body):
    assert [found.code for found in lint(in_forward(body), code)] == [code]


@pytest.mark.parametrize(("code", "body"), QUIET)
def test_quiet(code, body):
    assert not lint(in_forward(body), code)


@pytest.mark.parametrize(("code", "change"), FIXED)
def test_fixed(code, change):
    before, after = change
    assert lint(in_forward(before), code)
    assert fix(in_forward(before), code) == in_forward(after or before)
    assert fix(in_forward(before), code, unsafe=False) == in_forward(before)


@pytest.mark.parametrize(
    ("caller", "severities"),
    [("", ["warning"]), ("reset(model)", ["error"]), ("with torch.no_grad():\n    reset(model)", [])],
)
def test_a_write_to_a_weight_is_judged_by_its_callers(caller, severities):
    source = snippet(f"def reset(layer):\n    layer.weight.zero_()\nmodel = nn.Linear(1, 1)\n{caller}")
    assert [found.severity for found in lint(source, "TL411")] == severities


def test_a_caller_in_another_file_may_turn_gradients_off(tmp_path):
    source = snippet("def reset(layer):\n    layer.weight.zero_()")
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "model.py").write_text(source)
    for context, findings in (("torch.no_grad()", 0), ("open('log')", 1)):
        (tmp_path / "main.py").write_text(
            f"import torch, model\nwith {context}:\n    model.reset(torch.nn.Linear(1, 1))\n"
        )
        assert len(lint(source, "TL411", tmp_path / "model.py")) == findings


def test_a_statement_of_several_lines_is_indented_under_no_grad():
    start = "layer = nn.Linear(1, 1)\n"
    fixed = fix(snippet(f"{start}layer.bias.fill_(\n    1,  # prior\n)"), "TL411")
    assert fixed == snippet(f"{start}with torch.no_grad():\n    layer.bias.fill_(\n        1,  # prior\n    )")


def test_a_triton_kernel_has_no_dead_tensors():
    source = """
        def scale_loss(x: torch.Tensor, step):
            y = x + step
            y = x * step
            return y
        """
    assert lint(snippet(source), "TL410")
    assert not lint(snippet(source.replace("def ", "@triton.jit\n        def ")), "TL410")


def test_an_argument_of_another_type_is_no_tensor():
    source = "def count(group: Group | None = None):\n    return group.size() if group else torch.ones(1)"
    assert not lint(snippet(source), "TL413")


def test_a_function_in_a_table_may_run_without_gradients():
    source = """
        def clear(layer):
            if isinstance(layer, nn.Linear):
                layer.bias.zero_()

        def reset(net):
            net.apply(clear)
        """
    assert lint(snippet(source), "TL411")
    assert not lint(snippet(source.replace("net.apply(clear)", "net.resetters = {nn.Linear: clear}")), "TL411")


def test_an_optional_layer_is_no_tensor():
    source = """
        class Net(nn.Module):
            def __init__(self, residual):
                super().__init__()
                if residual:
                    self.skip = nn.Linear(4, 4)
                else:
                    self.register_buffer("skip", None)

            def forward(self, x):
                if self.skip:
                    x = self.skip(x)
                return x
        """
    assert not lint(snippet(source), "TL413")
    source = source.replace("nn.Linear(4, 4)", "nn.Parameter(torch.ones(4))").replace("self.skip(x)", "x + self.skip")
    assert lint(snippet(source), "TL413")


@pytest.mark.parametrize(
    ("call", "count"),
    [
        ("self.scale(x) + x", 1),
        ("self.scale(x.view(-1)) + x", 1),
        ("self.scale(x.relu())", 1),
        ("self.scale(self.table)", 1),
        ("self.scale(x * 2)", 0),
        ("self.scale(x).view(x.shape)", 0),
    ],
)
def test_a_deliberate_write_to_an_argument_matters_if_the_caller_needs_it(call, count):
    source = f"""
        class Scale(nn.Module):
            def forward(self, x: torch.Tensor):
                return x.mul_(2)

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.scale = Scale()

            def forward(self, x):
                return {call}
    """
    assert len(lint(snippet(source), "TL412")) == count


def test_a_write_to_an_argument_of_a_layer_that_is_chosen_from_a_table():
    source = """
        class Blank(nn.Module):
            def forward(self, image: torch.Tensor):
                image *= 0
                return image

        KINDS = {"blank": Blank, "none": nn.Identity}

        class Net(nn.Module):
            def __init__(self, kind):
                super().__init__()
                self.step = KINDS[kind]()

            def forward(self, x):
                return self.step(x) + x
    """
    assert len(lint(snippet(source), "TL412")) == 1


def test_a_method_of_the_project_is_not_the_tensor_method_of_that_name():
    source = """
        class Transform:
            def inverse(self, x):
                return x * 2

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.transform = Transform()

            def forward(self, x):
                y = self.transform.inverse(x)
                y += 1
                return y
    """
    assert not lint(snippet(source), "TL412")
    assert lint(snippet(source.replace("self.transform.inverse(x)", "x.inverse()")), "TL412")


def test_no_value_is_dead_where_too_many_reach_a_read():
    arms = "".join(f"elif other == {number}:\n    y = self.proj(x) * {number}\n" for number in range(40))
    assert lint(in_forward(f"if other is None:\n    y = x\n{arms}"), "TL410") == []


@pytest.mark.parametrize(("value", "count"), [("None", 0), ("1.0", 0), ("x > 0", 1)])
def test_a_value_that_is_switched_off_is_not_lost(value, count):
    source = f"""
        class Net(nn.Module):
            def forward(self, x, mask: torch.Tensor):
                mask = mask.bool()
                mask = {value}
                return self.attend(x, mask)
    """
    assert len(lint(snippet(source), "TL410")) == count


@pytest.mark.parametrize(("decorator", "count"), [("", 1), ("@recording_outputs", 0)])
def test_layers_that_are_not_chained_may_be_recorded(decorator, count):
    source = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.branches = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)])
            {decorator}
            def forward(self, x):
                for branch in self.branches:
                    feature = branch(x)
                return feature
    """
    assert len(lint(snippet(source), "TL410")) == count


@pytest.mark.parametrize(
    ("code", "body", "matters_anyway"),
    [
        ("TL410", "z = x.exp()\ny = z.sin()\nz = z * 2", False),
        ("TL410", "z = x.exp()\ny = z.sin()\nz = z * mask", True),
        ("TL410", "z = x.exp()\ny = z.sin()\nz = self.proj(z)", True),
        ("TL412", "y = x.relu()\ny[:, 0] = 0", False),
        ("TL412", "y = x.relu()\ny += 1", True),
        ("TL412", "y = self.proj(x).relu()\ny[:, 0] = 0", True),
    ],
)
def test_weak_signs_count_only_in_code_that_stands_alone(tmp_path, code, body, matters_anyway):
    source, path = in_forward(body) + "torch.save(Net(None).state_dict(), 'net.pt')\n", tmp_path / "net.py"
    (tmp_path / "pyproject.toml").touch()
    path.write_text(source)
    assert lint(source, code, path)
    (tmp_path / "train.py").write_text("from net import Net")
    assert bool(lint(source, code, path)) is matters_anyway


@pytest.mark.parametrize(("step", "count"), [("LOG.append(x)", 0), ("pass", 1)])
def test_a_helper_may_be_called_for_its_effect(step, count):
    helper = f"def observe(x: torch.Tensor):\n    {step}\n    return x * 2\n"
    assert len(lint(in_forward("y = self.proj(x)\nx = observe(x)") + helper, "TL410")) == count


@pytest.mark.parametrize(("frozen", "count"), [("layer.weight", 0), ("layer.bias", 1)])
def test_a_weight_of_another_file_that_is_frozen_before_the_write(tmp_path, frozen, count):
    init = "def __init__(self):\n        super().__init__()\n        self.weight = nn.Parameter(torch.ones(2))"
    (tmp_path / "layers.py").write_text(snippet(f"class Scale(nn.Module):\n    {init}"))
    source = f"import torch\nfrom layers import Scale\nlayer = Scale()\n{frozen}.requires_grad = False\n"
    assert len(lint(f"{source}layer.weight.fill_(0)\n", "TL411", tmp_path / "reset.py")) == count


@pytest.mark.parametrize(("arguments", "count"), [("*values", 0), ("best, x", 1)])
def test_spread_arguments_are_not_told_apart(arguments, count):
    source = f"""
        def keep(x, best):
            best[0] = x[0].detach()
        def attack():
            x, best = torch.ones(2, requires_grad=True), torch.ones(2)
            values = [x, best]
            keep({arguments})
    """
    assert len(lint(snippet(source), "TL411")) == count


@pytest.mark.parametrize(("option", "severities"), [("None", []), ("limit is None", []), ("'root'", ["warning"])])
def test_an_option_may_pick_the_result_of_a_layer(option, severities):
    source = f"""
        class Norm(nn.Module):
            def __init__(self, kind):
                super().__init__()
                self.kind, self.proj = kind, nn.Linear(2, 2)
            def forward(self, x):
                if self.kind:
                    return self.proj(x).sqrt()
                return self.proj(x)
        class Net(nn.Module):
            def __init__(self, limit):
                super().__init__()
                self.norm = Norm({option})
            def forward(self, x):
                y = self.norm(x)
                y += 1
                return y
    """
    assert [found.severity for found in lint(snippet(source), "TL412")] == severities


@pytest.mark.parametrize(
    ("value", "count"),
    [("other.clip(self)", 0), ("x[-1]", 0), ("torch.tensor(other)", 0), ("self.proj(x)", 1), ("x[1:]", 1)],
)
def test_an_optional_tensor_may_be_a_number(value, count):
    body = f"y = None\nif self.training:\n    y = {value}\nif y:\n    y = y.detach()"
    assert len(lint(in_forward(body), "TL413")) == count


@pytest.mark.parametrize(("bias", "count"), [(False, 0), (True, 1)])
def test_a_layer_that_is_rebuilt_with_its_own_flag(bias, count):
    source = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(2, 2, bias={bias})
            def resize(self, size):
                self.head = nn.Linear(2, size, self.head.bias)
    """
    assert len(lint(snippet(source), "TL413")) == count


@pytest.mark.parametrize(("data", "count"), [("limit", 0), ("[limit, limit]", 1)])
def test_an_optional_buffer_may_be_a_number(data, count):
    source = f"""
        class Net(nn.Module):
            def __init__(self, limit=None):
                super().__init__()
                self.register_buffer("limit", None if limit is None else torch.tensor({data}))
            def forward(self, x):
                return x.clamp(max=self.limit) if self.limit else x
    """
    assert len(lint(snippet(source), "TL413")) == count


def test_a_layers_bias_is_a_tensor_before_it_is_replaced():
    source = """
        def prune(layer, kept):
            count = layer.weight.shape[1] + (1 if layer.bias else 0)
            layer.bias = nn.Parameter(layer.bias.data[kept])
            return count
    """
    assert len(lint(snippet(source), "TL413")) == 1


@pytest.mark.parametrize(("name", "count"), [("forward_train", 1), ("forward_test", 0)])
def test_a_method_for_inference_has_no_backward_pass(name, count):
    source = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.proj = nn.Linear(4, 4)
            def forward(self, x):
                return self.{name}(x)
            def {name}(self, x):
                scores = self.proj(x).softmax(-1)
                scores[:, 0] = 0
                return scores
    """
    assert len(lint(snippet(source), "TL412")) == count
