"""TL2 on working code from real projects, each beside the nearest form that is a bug."""

import pytest

from tests.linting import check, lint, severities, snippet
from tests.rules.test_device_functions import function, method
from tests.rules.test_devices import module

TL201, TL202, TL203, TL205 = (f"# expect: TL20{digit}" for digit in (1, 2, 3, 5))
MAIN = "if __name__ == '__main__':\n    "


@pytest.mark.parametrize(
    "body",
    [
        "extra = x.get('extra', torch.empty(0, 0))\nreturn self.proj(extra) if extra.shape[1] else None",
        "extra = x.get('extra', torch.zeros((len(x), 0)))\nreturn torch.cat([self.scale, extra], dim=1)",
        f"rows = torch.empty(0, 3)  {TL202}\nfor row in x:\n    rows = torch.cat([rows, self.proj(row)])\nreturn rows",
        "out = torch.zeros(1)\nfor i, row in enumerate(x):\n    if i == 0:\n        out = self.proj(row)\n"
        "    else:\n        out = torch.cat([out, self.proj(row)])\nreturn len(out)",
        f"out = torch.zeros(1)  {TL202}\nfor i, row in enumerate(x):\n    if i == 0:\n        print(row)\n"
        "    else:\n        out = torch.cat([out, self.proj(row)])\nreturn len(out)",
    ],
)
def test_a_placeholder(body):
    check(module(body, "x"), "TL202")


@pytest.mark.parametrize(("other", "mark"), [("self.net(x)", ""), ("None", TL202)])
def test_a_field_that_another_method_fills_from_the_model(other, mark):
    trainer = f"""
        class Trainer:
            def __init__(self, device):
                self.net = nn.Linear(3, 3).to(device)
            def predict(self, x):
                self.output = {other}
            def tile(self):
                self.output = torch.zeros(3)  {mark}
            def loss(self, x):
                return self.output - self.net(x)
    """
    check(trainer, "TL202")


def test_a_field_that_a_base_in_another_file_fills_from_the_model(tmp_path):
    (tmp_path / "base.py").write_text(
        "class Base:\n    def step(self, x, device):\n        self.predict(x.to(device))\n"
        "        return self.output - x.to(device)\n    def predict(self, x):\n        self.output = self.net(x)\n"
    )
    tiled = "class Tiled(Base):\n    def tile(self):\n        self.output = torch.zeros(3)\n"
    step = "    def step(self, x, device):\n        return super().step(x, device)\n"
    check(f"import torch\nfrom base import Base\n{tiled}{step}", "TL202", tmp_path / "tiled.py")


@pytest.mark.parametrize(
    ("result", "mark"),
    [
        ("Pose(torch.eye(3))", ""),
        ("Pose(torch.eye(3)).to(x.device).apply(x)", ""),
        ("Pose(torch.eye(3)).apply(x)", TL202),
    ],
)
def test_a_tensor_belongs_to_the_object_that_was_built_with_it(result, mark):
    poses = f"""
        class Wrapper:
            def __init__(self, data):
                self.data = data
            def to(self, device):
                self.move("data", device)
                return self
        class Pose(Wrapper):
            def __init__(self, data):
                super().__init__(data)
            def apply(self, points: torch.Tensor):
                return self.data @ points
        def estimate(x: torch.Tensor):
            return {result}  {mark}
    """
    check(poses, "TL202")


@pytest.mark.parametrize(("test", "mark"), [("t.device == where", ""), ("t.numel() > 9", TL202)])
def test_a_helper_that_moves_only_what_is_elsewhere(test, mark):
    helper = f"def send(t, where):\n    if {test}:\n        return t\n    return torch.ops.own.copy(t, where)"
    check(module(f"return x * send(torch.ones(3), x.device)  {mark}", top=helper), "TL202")


@pytest.mark.parametrize(("second", "mark"), [("y.get('size', torch.ones(2))", ""), ("y['size']", TL202)])
def test_the_defaults_of_two_entries(second, mark):
    check(module(f"size = x.get('size', torch.ones(2))  {mark}\nreturn torch.cat((size, {second}))", "x, y"), "TL202")


def test_an_entry_that_is_on_the_cpu_beside_one_that_is_not():
    body = "self.draws = {'mask': self.proj(x)}\nself.draw()\nreturn self.cut()"
    draw = "    def draw(self):\n        self.draws['width'] = torch.randint(9, (3,))\n"
    cut = "    def cut(self):\n        return torch.randint(9, (1,)) + self.draws['width'][0]\n"
    check(module(body) + draw + cut, "TL202")


@pytest.mark.parametrize(("device", "mark"), [("words.device", ""), ("self.device", TL202)])
def test_a_caller_that_follows_some_other_tensor(device, mark):
    trainer = f"""
        class Trainer:
            def pad(self, positions):
                return torch.cat([positions, torch.arange(3)])  {mark}
            def step(self):
                words = next(self.batches)
                return self.pad(torch.arange(5).to({device}))
    """
    check(trainer, "TL202")


@pytest.mark.parametrize(
    ("script", "setting", "is_reported"),
    [
        ("train.py", "torch.set_default_tensor_type('torch.cuda.FloatTensor')", False),
        ("train.py", "def main(args):\n    torch.set_default_device(args.device)", False),
        ("train.py", "torch.set_default_tensor_type(torch.DoubleTensor)", True),
        ("train.py", "torch.set_default_device('cuda')\nbuild()\ntorch.set_default_device('cpu')", True),
        ("examples/train.py", "torch.set_default_device('cuda')", True),
    ],
)
def test_a_program_that_makes_a_gpu_the_default(tmp_path, script, setting, is_reported):
    for folder in (".git", "examples", "models"):
        (tmp_path / folder).mkdir()
    (tmp_path / script).write_text(f"import torch\n{setting}\n")
    made = f"y = x + torch.Tensor(3)  {TL202 * is_reported}\nreturn x + torch.LongTensor(3), y  {TL202}"
    check(module(made), "TL202", tmp_path / "models/net.py")


def test_a_path_through_another_function_is_a_warning():
    ramp = "DEVICE = 'cuda'\ndef ramp():\n    return torch.arange(3)"
    assert severities(module("return x + ramp()", top=ramp), "TL202") == ["warning"]


@pytest.mark.parametrize(("given", "found"), [("'cuda'", []), ("args.device", ["warning"])])
def test_a_parameter_is_no_choice_if_it_is_always_given_the_gpu(given, found):
    batch = "def batch(device):\n    return torch.ones(3).to(device), torch.ones(3).cuda()\n"
    assert severities(f"{batch}def main(args):\n    print(batch({given}))", "TL201") == found


def test_a_tensor_whose_values_are_set_by_hand_is_not_meant_to_train():
    reset = "    def reset(self):\n        self.context[:] = 0\n"
    net = module("return x").replace("self.option = option", "self.context = torch.zeros(3, requires_grad=True)")
    assert (len(lint(net, "TL203")), len(lint(net + reset, "TL203"))) == (1, 0)


@pytest.mark.parametrize(("test", "mark"), [("device.type == 'cuda'", ""), ("len(data) > 1", TL202)])
def test_an_argument_that_is_read_only_on_the_cpu(test, mark):
    body = f"index = count(data) if {test} else data.long()\nreturn torch.zeros(3).index_select(0, index)  {mark}"
    check(function(body, "data: torch.Tensor, device"), "TL202")


def test_a_model_is_known_by_its_methods():
    check("def load(hub):\n    return hub.fetch().eval().cuda()", "TL201")


def test_a_device_that_is_set_from_outside():
    net = module("return x + torch.ones(3).to(self.where)")
    check(net.replace("self.option = option", "self.where = None"), "TL202")


@pytest.mark.parametrize(("value", "mark"), [("x.mean()", ""), ("x.abs()", TL202)])
def test_the_shape_of_a_scalar(value, mark):
    check(module(f"loss = {value}\nreturn x + torch.zeros(loss.shape)  {mark}"), "TL202")


def test_items_that_replace_those_of_an_argument():
    body = "for i, row in enumerate(rows):\n    rows[i] = torch.tensor(row + [0])\nreturn torch.stack(rows)"
    check(method(body, "rows"), "TL202")


@pytest.mark.parametrize(("zero", "mark"), [("0", ""), ("torch.zeros(1, device=x.device)", TL202)])
def test_a_result_on_the_cpu_counts_only_in_a_function_that_minds_devices(zero, mark):
    check(function(f"if not len(x):\n    return torch.zeros(1)  {mark}\nreturn x.mean() + {zero}"), "TL202")


@pytest.mark.parametrize(
    ("name", "body", "severity"),
    [
        ("export", "return self.proj(torch.ones(3))", "warning"),
        ("mix", "return self.proj(torch.ones(3)) + torch.ones(3, device=x.device) * x.sum()", "error"),
        ("forward", "return self.proj(torch.ones(3))", "error"),
    ],
)
def test_a_method_may_be_meant_for_a_model_on_the_cpu(name, body, severity):
    assert severities("DEVICE = 'cuda'\n" + method(body, name=name), "TL202") == [severity]


def test_a_message_names_no_variable_of_a_caller():
    caller = "def attack(state: torch.Tensor):\n    return _mutate(state.abs().to(state.device))"
    (found,) = lint(snippet(f"def _mutate(x):\n    return x * torch.rand(3)\n{caller}"), "TL202")
    assert "state" not in found.message


def test_a_test_suite_chooses_its_own_devices():
    imports = "import pytest\nimport torch\nfrom torch import nn\n"
    check(imports + function("return x + torch.ones(3).to(x.device) + torch.ones(3)"), "TL202")
    assert severities(imports + method("return x.abs() + torch.ones(3).cuda()", name="forward"), "TL201") == []
    assert severities(imports + method("return x.abs() + torch.ones(3)", name="forward"), "TL202") == []


@pytest.mark.parametrize(("reset", "mark"), [("reset", ""), ("_reset", TL203)])
def test_a_cache_that_callers_can_empty(reset, mark):
    attention = f"""
        class Attention(nn.Module):
            def __init__(self):
                super().__init__()
                self.proj = nn.Linear(3, 3)
                self.{reset}()
            def {reset}(self):
                self.keys = None
            def forward(self, states, query):
                if self.keys is None:
                    self.keys = self.proj(states)  {mark}
                return self.keys @ self.proj(query)
    """
    check(attention, "TL203")


@pytest.mark.parametrize(("test", "mark"), [("device >= 0", ""), ("wide", TL205)])
def test_a_module_that_is_left_on_the_cpu_when_that_is_chosen(test, mark):
    body = (
        f"if {test}:\n    net = nn.Linear(3, 9).cuda(device)\nelse:\n    net = nn.Linear(3, 3)  {mark}\nreturn net(x)"
    )
    check(function(body, "x: torch.Tensor, device, wide"), "TL205")


@pytest.mark.parametrize(("user", "mark"), [(MAIN, ""), ("def sample():\n    return ", TL201)])
def test_a_script_leaves_a_default_device(user, mark):
    draw = "def draw(seed, device=torch.device('cuda')):\n    return torch.randn(3, device=device)\n"
    check(f"{draw}def main():\n    return draw(0)  {mark}\n{user}main()", "TL201")


def test_a_script_has_no_choice_for_its_functions_having_one():
    ramp = "def ramp(device):\n    return torch.arange(3, device=device)\n"
    check(f"{ramp}{MAIN}net = nn.Linear(3, 3).cuda()", "TL201")
    check(f"{ramp}{MAIN}x = torch.ones(3).cuda()", "TL201")


@pytest.mark.parametrize(("rest", "severity"), [("", "error"), ("def load(net):\n    net.cuda()", "warning")])
def test_a_file_that_always_sends_a_model_to_the_gpu_runs_only_there(rest, severity):
    batch = "def batch(device):\n    return torch.ones(3).to(device) + torch.ones(3).to('cuda')\n"
    assert severities(batch + rest, "TL201") == [severity]


@pytest.mark.parametrize(("base", "severity"), [("lightning.LightningModule", "error"), ("nn.Module", "warning")])
def test_a_framework_moves_its_own_modules(base, severity):
    net = method("return x + torch.ones(3).cuda()", base=base, name="forward")
    assert severities(f"import lightning\nimport torch\nfrom torch import nn\n{net}", "TL201") == [severity]
