"""TL206: tensors that NumPy can't read."""

import pytest

from tests.linting import check, fix, lint, snippet
from tests.rules.test_devices import module

MOVES = "def place(net, device):\n    return net.to(device)"


@pytest.mark.parametrize(
    ("body", "severity"),
    [
        ("return self.proj(x).detach().numpy()", "warning"),
        ("return x.detach().to(torch.device('cuda')).numpy()", "error"),
        ("lengths = x.sum(dim=1).data\nreturn lengths.numpy()", "warning"),
        ("return np.argmax(self.scale)", "warning"),
        ("return np.concatenate([self.scale, self.scale])", "warning"),
        ("return self.proj(x).cpu().numpy()", "warning"),
    ],
)
def test_reported_in_a_module(body, severity):
    assert [found.severity for found in lint(module(body, top=MOVES), "TL206")] == [severity]


@pytest.mark.parametrize(
    "body",
    [
        "return self.proj(x).detach().cpu().numpy()",
        "return self.proj(x).numpy(force=True)",
        "h = self.proj(x).detach()\nif h.is_cuda:\n    h = h.cpu()\nreturn h.numpy()",
        "return self.proj(x).detach().to('cpu').numpy()",
        "with torch.no_grad():\n    return self.proj(x).cpu().numpy()",
        "if not self.training:\n    return self.proj(x).cpu().numpy()",
        "return self.proj(x).argmax(1).cpu().numpy()",
        "return torch.ones(3).numpy(), np.prod(x.shape), np.sqrt(x.size(0)), np.shape(x)",
        "if x.device.type == 'cpu':\n    return x.detach().numpy()",
    ],
)
def test_look_alike(body):
    check(module(body, top=MOVES), "TL206")


def test_a_program_that_never_leaves_the_cpu():
    check(module("return self.proj(x).detach().numpy()"), "TL206")


@pytest.mark.parametrize(
    "code",
    [
        "def mean(x, device):\n    return x.to(device).mean(0).numpy()  # expect: TL206",
        "def order(x):\n    a = x.view(-1).numpy()  # expect: TL206\n    return torch.tensor(a, device=x.device)",
        f"def order(x: torch.Tensor):\n    return x.view(-1).numpy()\n{MOVES}",
        f"def order(x):\n    return x.view(-1).numpy()\n{MOVES}",
        "class Stage:\n    def run(self, x):\n        return self.net(x).numpy()\n    def plan(self, device):\n"
        "        self.net = nn.ReLU()\n        if self.is_late:\n            self.net = nn.Linear(3, 3).to(device)",
        "def step(loss, log):\n    loss.backward()\n    log.append(loss.cpu().numpy())  # expect: TL206",
        "def show(device):\n    net = nn.Linear(3, 3).to(device)\n    net.cpu()\n    return net.weight.data.numpy()",
    ],
)
def test_in_a_function(code):
    check(code, "TL206")


@pytest.mark.parametrize(("back", "mark"), [(".to(home)", ""), ("", "# expect: TL206")])
def test_a_helper_that_returns_its_result_to_the_device_of_its_input(back, mark):
    code = f"""
        def device_of(thing):
            return thing.device if hasattr(thing, "device") else next(thing.parameters()).device
        def separate(model, wave: torch.Tensor):
            home = device_of(wave)
            return (2 * wave.cuda()){back}
        def separate_array(model, wave):
            return separate(model, torch.from_numpy(wave)).data.numpy()  {mark}
    """
    check(code, "TL206")


@pytest.mark.parametrize(("device", "mark"), [("'cpu'", ""), ("'cuda'", "# expect: TL206")])
def test_a_device_that_reaches_the_move_through_a_closure(device, mark):
    code = f"""
        def apply(thing, function):
            return function(thing)
        def send(batch, device):
            return apply(batch, lambda tensor: tensor.to(device=device))
        def plot(batch):
            return send(batch, {device}).numpy()  {mark}
    """
    check(code, "TL206")


@pytest.mark.parametrize(
    ("before", "after", "is_safe"),
    [
        ("return self.scale.numpy()", "return self.scale.cpu().numpy()", True),
        ("return (self.proj(x) + 1).numpy()", "return (self.proj(x) + 1).detach().cpu().numpy()", True),
        ("return np.exp(self.scale)", "return np.exp(self.scale.detach().cpu().numpy())", False),
    ],
)
def test_fix(before, after, is_safe):
    source, fixed = module(before, top=MOVES), module(after, top=MOVES)
    assert fix(source, "TL206") == fixed
    assert fix(source, "TL206", unsafe=False) == (fixed if is_safe else source)


def test_no_copy_of_an_array_that_is_written_to():
    (found,) = lint(snippet(module("view = self.scale.numpy()\nview[0] = 2", top=MOVES)), "TL206")
    assert found.fix is None


def test_a_model_in_a_package_may_be_moved_by_its_users(tmp_path):
    source = snippet(module("return self.proj(x).detach().numpy()"))
    assert not lint(source, "TL206", tmp_path / "net.py")
    (tmp_path / "__init__.py").touch()
    assert lint(source, "TL206", tmp_path / "net.py")


@pytest.mark.parametrize(("move", "count"), [(".cpu()", 0), ("", 1)])
def test_the_result_of_unknown_code_may_be_brought_back(move, count):
    source = f"def act(policy, state):\n    a = policy.pick(state.cuda()){move}\n    return a.detach().numpy()"
    assert len(lint(snippet(source), "TL206")) == count


@pytest.mark.parametrize(("test", "count"), [("is_array", 0), ("as_array", 1)])
def test_an_array_that_was_made_a_tensor_is_given_back(test, count):
    source = f"""
        def run(data, is_array, as_array):
            return resize(data.cuda(), is_array, as_array)
        def resize(data, is_array, as_array):
            if is_array:
                data = torch.from_numpy(data)
            data = F.interpolate(data, 2)
            return data.numpy() if {test} else data
    """
    assert len(lint(snippet(source), "TL206")) == count
