"""Which device a fix of TL201 to TL203 reads, when that is safe, and when a finding is an error."""

import pytest

from tests.hazards import harms, outcomes
from tests.linting import failure_of, fix, lint
from tests.rules.test_devices import module

CODES = "TL201,TL202,TL203"
TWO = "x: torch.Tensor, t: torch.Tensor"
WITNESS = "Net(0)(torch.ones(3, 3), torch.ones(3))"


def offered(source, path=None):
    (found,) = lint(source, CODES, path)
    return found.fix and ("safe" if found.fix.is_safe else "unsafe", found.fix.message.split("`")[1])


@pytest.mark.parametrize("made", ["torch.ones(3)", "torch.ones(3).cuda()"])
@pytest.mark.parametrize(
    ("body", "tensor"),
    [
        ("return x + MADE + x.size(1)", "x"),
        ("rows, _ = x.shape\nreturn x + MADE", "x"),
        ("return x @ MADE", "x"),
        ("return t.unsqueeze(0) * MADE", "t"),
        ("return self.proj(x) + MADE", "x"),
        ("return self.proj(MADE) + x[0:1]", "x"),
        ("return self.proj(x), self.proj(MADE)", "x"),
        ("return x[:, 0] * (t * MADE)", "x"),
        ("return self.scale * MADE", "self.scale"),
        ("m = MADE\nfor _ in range(x.size(0)):\n    x = self.proj(x + m)\nreturn x", "x"),
    ],
)
def test_a_tensor_that_must_be_on_that_device_is_safe(body, tensor, made):
    source = module(body.replace("MADE", made), TWO)
    assert offered(source) == ("safe", f"{tensor}.device")
    assert not harms(outcomes(source, WITNESS), outcomes(fix(source, CODES, unsafe=False), WITNESS))


@pytest.mark.parametrize(
    "body",
    [
        "return t * MADE",
        "return t * torch.ones(t.shape).cuda()",
        "return t[0] * MADE",
        "return t * MADE, t.shape[1:]",
        "return t * MADE, lambda: t.size(0)",
        "return MADE.repeat_interleave(t)",
        "return F.mse_loss(MADE, t)",
        "return t.max() * MADE + t.size(0)",
        "return [step * MADE for step in t]",
        "if self.option:\n    print(t.size(0))\nreturn t * MADE",
        "try:\n    print(t.size(0))\nexcept IndexError:\n    pass\nreturn t * MADE",
        "return self.proj(MADE)",
        "return self.proj.weight * MADE",
        "return self.proj(MADE), x.size(0)",
        "return self.proj(x).cuda(), self.proj(MADE)",
        "m = MADE\nif self.option:\n    x = x.cuda()\nreturn x @ m",
        "return (x if self.option else self.scale) @ MADE",
        "return self.option(x) @ MADE + x.size(0)",
    ],
)
def test_what_may_be_a_number_a_scalar_a_weight_or_elsewhere_is_not(body):
    source = module(body.replace("MADE", "torch.ones(3).cuda()"), TWO)
    assert lint(source, "TL201")
    assert fix(source, "TL201", unsafe=False) == source


@pytest.mark.parametrize(("assignments", "has_fix"), [(20, True), (30, False)])
def test_a_partner_with_very_many_assignments_has_a_finding_but_no_fix(assignments, has_fix):
    body = "for _ in range(x.size(0)):\n    x = x * 2\n" * assignments + "return x + torch.ones(3)"
    assert bool(offered(module(body, TWO))) == has_fix


def test_a_cpu_tensor_of_anothers_shape_follows_it():
    assert offered(module("return t * torch.randn(t.size())", TWO)) == ("safe", "t.device")


@pytest.mark.parametrize("call", ["Net(0)(x, 0.5)", "net = Net(0).eval()\nfor t in (1.0, 0.5):\n    net(x, t=t)"])
def test_no_fix_reads_the_device_of_what_the_file_passes_a_number_for(call):
    source = module("return t * torch.ones(3)", TWO) + f"x = torch.ones(3)\n{call}\n"
    assert failure_of(fix(source, "TL202")) is None


@pytest.mark.parametrize(
    "meddling",
    ["nn.utils.weight_norm(net.proj)", "net.proj = nn.Sequential(net.proj)", "quantization.quantize_dynamic(net)"],
)
def test_no_fix_reads_a_weight_that_the_file_replaces(meddling):
    source = module("return self.proj(torch.ones(3))", "") + f"def prepare(net):\n    {meddling}\n"
    assert "self.proj.weight" not in fix(source, "TL202")


def test_a_tensor_that_is_lost_sight_of_is_not_moved_only_where_it_is_seen():
    body = "m = torch.ones(3)\nprint(m.numpy())\nreturn x * m * mystery(m) * x.size(0)"
    assert offered(module(body)) is None
    assert offered(module(body.replace(" * mystery(m)", ""))) == ("safe", "x.device")


@pytest.mark.parametrize(("annotation", "safety"), [("str", "unsafe"), ("torch.device", "safe")])
def test_torchscript_refuses_a_device_for_a_string(annotation, safety):
    helper = f"def ones(n: int, device: {annotation}):\n    return torch.ones(n, device=device)"
    assert offered(module("return x + ones(x.size(0), 'cuda')", top=helper)) == (safety, "x.device")


def test_a_comment_inside_the_device_is_not_dropped():
    assert offered(module("return x @ torch.ones(3, device=torch.device(\n    'cuda'  # the big one\n))")) is None


@pytest.mark.parametrize(
    ("settings", "other_use", "is_kept"),
    [("", "", False), ("", "print(DEVICE)\n", True), ("import torch\ntorch.manual_seed(0)\n", "", True)],
)
def test_an_import_goes_with_its_last_reader_unless_it_does_more(tmp_path, settings, other_use, is_kept):
    (tmp_path / "settings.py").write_text(f"{settings}DEVICE = 'cuda'\n")
    source = module("return x @ torch.ones(3, device=DEVICE)", top="from settings import DEVICE") + other_use
    fixed = fix(source, "TL201", tmp_path / "net.py", unsafe=False)
    assert "device=x.device" in fixed
    assert ("import DEVICE" in fixed) == is_kept


def test_an_imported_cuda_type_goes_with_its_last_reader():
    source = module("return x @ cuda.FloatTensor(3, 3)", top="from torch import cuda")
    assert "cuda" not in fix(source, "TL201", unsafe=False)


def stores(top="", parameters="", value="torch.ones(3)"):
    return f"""import torch
from torch import nn
{top}
class Ramp(nn.Module):
    def __init__(self{parameters}):
        super().__init__()
        self.ramp = {value}

    def forward(self, x):
        return x @ self.ramp
"""


@pytest.mark.parametrize(
    "source",
    [stores("import transformers"), stores("from bases import Base"), stores(parameters=", config")],
    ids=["imported", "imported by an import", "takes a config"],
)
def test_what_from_pretrained_may_load_gets_no_buffer(tmp_path, source):
    (tmp_path / "bases.py").write_text("from transformers import PreTrainedModel\nclass Base(PreTrainedModel): ...\n")
    assert fix(source, "TL203", tmp_path / "net.py") == source.replace("@ self.ramp", "@ self.ramp.to(x.device)")


def test_what_from_pretrained_may_load_gets_no_new_parameter():
    assert offered(stores("import transformers", value="torch.ones(3, requires_grad=True)")) is None


def severity(source, path=None):
    (found,) = lint(source, CODES, path)
    return found.severity


OPTION = "class Trainer:\n    def __init__(self, args):\n        self.where = args.device"


@pytest.mark.parametrize(
    ("top", "on_cpu", "on_cuda"),
    [
        ("", "warning", "warning"),
        ("def train(model):\n    model.cuda()", "error", "warning"),
        ("def like(x):\n    return torch.ones(3, device=x.device)", "error", "warning"),
        ("def train(model):\n    model.to('cuda')", "error", "warning"),
        ("HAS_GPU = torch.cuda.is_available()", "error", "error"),
        ("def place(x, y):\n    return y.cuda(x.device) if x.is_cuda else y", "error", "error"),
        ("parser.add_argument('--gpu')", "error", "error"),
        (OPTION, "error", "error"),
        (OPTION.replace(".device", "['device']"), "error", "error"),
        ("import lightning", "error", "error"),
        ("from trainer import Trainer", "error", "warning"),
    ],
)
def test_a_finding_is_an_error_where_the_code_offers_another_device(tmp_path, top, on_cpu, on_cuda):
    (tmp_path / "trainer.py").write_text(OPTION)
    path = tmp_path / "net.py"
    assert severity(module("return x + torch.ones(3)", top=top), path) == on_cpu
    assert severity(stores(top), path) == on_cpu
    assert severity(module("return x + torch.ones(3).cuda()", top=top) + "net = Net(0)\n", path) == on_cuda
    assert severity(module("return x + torch.ones(3).cuda()", top=top), path) == "warning"


@pytest.mark.parametrize("rest", ["net = Net(0)\n", "net = Net(0).to(DEVICE)\n"])
def test_a_device_that_the_machine_decides_is_a_warning(rest):
    top = f"DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'\n{OPTION}"
    assert severity(module("return x + torch.ones(3, device=DEVICE)", top=top) + rest) == "warning"


@pytest.mark.parametrize(("call", "expected"), [("_shift(x)", "warning"), ("_shift(x, self.option)", "error")])
def test_a_switch_that_no_call_sets_gives_a_warning(call, expected):
    helper = "def _shift(x, masked=False):\n    if masked:\n        x = x * torch.ones(3)\n    return x"
    assert severity(module(f"return {call}", top=f"{OPTION}\n{helper}")) == expected


def test_a_tensor_that_never_trains_is_an_error_on_any_device():
    assert severity(stores(value="torch.ones(3, requires_grad=True)")) == "error"


def test_finfo_is_not_written_where_it_may_be_scripted():
    source = module("return x.masked_fill(x > 0, -1e9)")
    assert "finfo" in fix(source, "TL204")
    assert "finfo" not in fix(f"{source}torch.jit.script(Net(0))\n", "TL204")


@pytest.mark.parametrize(
    ("other_use", "safety", "action"),
    [
        ("torch.zeros_like(m)[x.argmax(0)] = 1", "unsafe", "Make"),
        ("pair = (x.argsort(), 0)\nprint(m[pair])", "unsafe", "Make"),
        ("self.kept[x > 0] = m", "unsafe", "Make"),
        ("outside.fill(x, m)", "unsafe", "Make"),
        ("print(m * self.option)", "unsafe", "Move"),
        ("print(m[0] * 2, x)", "safe", "Move"),
        ("print(m.sum() * self.option)", "safe", "Move"),
        ("outside.plot(m, 'title')", "safe", "Move"),
    ],
)
def test_a_move_leaves_nothing_behind_that_may_fail(other_use, safety, action):
    body = f"m = torch.eye(3)\ny = x @ m, m * torch.ones(3)\n{other_use}\nreturn y, x.size(1)"
    (found,) = lint(module(body, top="import outside"), CODES)
    assert ("safe" if found.fix.is_safe else "unsafe", found.fix.message.split()[0]) == (safety, action)
