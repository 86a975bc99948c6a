"""The less direct ways in which a tensor on the CPU meets another, each beside a look-alike."""

import pytest
import torch

from tests.linting import check, fix, severities, snippet
from torchlint.knowledge import tensors

TL202, TL203 = "# expect: TL202", "# expect: TL203"


def test_the_operations_are_torchs():
    homes = (torch, torch.nn.functional, torch.linalg, torch.special, torch.Tensor, torch.fft, torch.nn.utils.rnn)
    for name in tensors.OPERATIONS.keys() - {"rearrange"}:
        assert "." in name or any(hasattr(home, name) or hasattr(home, f"{name}_") for home in homes), name


@pytest.mark.parametrize(
    ("use", "mark"),
    [
        ("x * ramp.lgamma()", TL202),
        ("x * ramp.nansum()", ""),
        ("torch.isin(x, ramp)", TL202),
        ("torch.isin(ramp, ramp)", ""),
        ("torch.autograd.grad(x * 2, x, grad_outputs=ramp)", TL202),
        ("torch.autograd.grad(x.sum(), x, grad_outputs=ramp.sum())", ""),
        ("einops.einsum(x, ramp, 'i, j -> i j')", TL202),
        ("einx.multiply('i, j -> i j', x, ramp)", TL202),
        ("einx.multiply('i, j -> i j', ramp, ramp)", ""),
        ("einx.where('i, i, i', x > 0, 0, ramp)", TL202),
        ("torchvision.ops.box_iou(x, boxes2=ramp)", TL202),
        ("x * torchvision.ops.box_iou(ramp, ramp)", TL202),
        ("x * torch.equal(ramp, ramp)", ""),
    ],
)
def test_rarer_operations(use, mark):
    code = f"""
        import einops, einx, torch, torchvision
        def mix(x: torch.Tensor):
            ramp = torch.arange(3.0)  {mark}
            return {use}
    """
    check(code, "TL202")


@pytest.mark.parametrize(
    ("data", "mark"), [("offset", TL202), ("np.random.beta(1, 1, 3)", TL202), ("other", ""), ("draw()", "")]
)
def test_data_that_is_no_tensor(data, mark):
    code = f"""
        import numpy as np, torch
        def shift(x: torch.Tensor, other, offset=(0, 0, 0)):
            return x + torch.tensor({data}).view(1, -1)  {mark}
    """
    check(code, "TL202")


@pytest.mark.parametrize(
    ("use", "mark"),
    [("F.cross_entropy(x, y, weight=self.scale)", TL203), ("x @ self.scale", TL203), ("x * self.scale", "")],
)
def test_an_operand_that_can_be_no_scalar(use, mark):
    code = f"""
        class Loss(nn.Module):
            def __init__(self, scale):
                super().__init__()
                self.scale = torch.tensor(scale)  {mark}
            def forward(self, x, y):
                return {use}
    """
    check(code, "TL203")


@pytest.mark.parametrize(
    ("other", "mark"), [("torch.ones(3, device=device)", TL202), ("self.fc.weight", ""), ("torch.ones(3)", "")]
)
def test_a_constructor_that_places_one_side(other, mark):
    code = f"""
        class Filter(nn.Module):
            def __init__(self, device):
                super().__init__()
                self.fc = nn.Linear(3, 3)
                ramp = torch.arange(3)  {mark}
                self.register_buffer("taps", ramp * {other})
                self.to(device)
    """
    check(code, "TL202")


@pytest.mark.parametrize(("result", "mark"), [("loss", TL202), ("loss(table)", "")])
def test_a_closure_that_a_constructor_asks_for(result, mark):
    code = f"""
        def make_loss(table):
            def loss(scores):
                return scores.unsqueeze(0) * torch.arange(3)  {mark}
            return {result}
        class Model:
            def __init__(self, table):
                self.loss = make_loss(table)
    """
    check(code, "TL202")


@pytest.mark.parametrize("method", ["forward", "generate"])
@pytest.mark.parametrize(("body", "mark"), [("self.fc(x)", TL202), ("self.fc(x.to(self.fc.weight.device))", "")])
def test_a_layer_of_a_submodule_in_another_file(project, method, body, mark):
    embed = f"""
        class Embed(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(3, 3)
            def forward(self, x):
                return {body}
    """
    code = f"""
        import torch
        from embed import Embed
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.embed = Embed()
            def {method}(self, x):
                return self.embed(torch.zeros(2, 3))  {mark}
    """
    check(code, "TL202", project({"embed.py": embed}) / "net.py")


@pytest.mark.parametrize(("option", "mark"), [("", TL202), (", device_map='auto'", "")])
def test_a_pretrained_submodule(option, mark):
    code = f"""
        import torch, transformers
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.text = transformers.AutoModel.from_pretrained("name"{option})
            def forward(self, ids):
                return self.text(ids, attention_mask=torch.ones(2, 3))  {mark}
    """
    check(code, "TL202")


@pytest.mark.parametrize(("lender", "mark"), [("self.pose", ""), ("self", TL202)])
def test_a_partner_that_follows_the_tensor_itself(lender, mark):
    code = f"""
        class View:
            def __init__(self, poses):
                self.pose = poses
            def scaled(self):
                return torch.eye(3, device={lender}.device) @ self.pose
        def load():
            poses = []
            poses.append(torch.ones(3, 3))  {mark}
            return View(*poses).scaled()
    """
    check(code, "TL202")


@pytest.mark.parametrize(
    ("update", "mark"),
    [
        ("self.mean = 0.9 * self.mean + x.mean(0)", TL203),
        ("self.mean += x.mean(0)", TL203),
        ("self.mean = torch.cat([self.mean, x.mean(0)])", TL203),
        ("self.mean = 0.9 * self.mean.to(x.device) + x.mean(0)", ""),
        ("self.mean = (0.9 * self.mean).to(x.device) + x.mean(0)", ""),
        ("self.mean = place(self.mean, x) + x.mean(0)", ""),
        ("self.mean = x.mean(0)", ""),
    ],
)
def test_running_state(update, mark):
    code = f"""
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.mean = torch.zeros(3)  {mark}
            def forward(self, x):
                {update}
                return x - self.mean
    """
    check(code, "TL203")


def test_running_state_as_a_buffer_follows_its_model():
    code = """
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.mean = torch.zeros(3)
            def forward(self, x):
                self.mean = 0.9 * self.mean + x.mean(0)
                return x - self.mean
    """
    made = {}
    exec(fix(snippet(code), "TL203"), made)
    assert made["Centre"]().to("meta")(torch.ones(2, 3, device="meta")).is_meta


@pytest.mark.parametrize(
    ("annotation", "given", "mark"),
    [
        (": torch.Tensor", "torch.ones(3)", TL203),
        (": torch.Tensor", "nn.Parameter(torch.ones(3))", ""),
        (": nn.Parameter", "gain", ""),
        ("", "torch.ones(3)", ""),
    ],
)
def test_an_argument_that_is_kept_as_it_is(project, annotation, given, mark):
    code = f"""
        class Gain(nn.Module):
            def __init__(self, gain{annotation}):
                super().__init__()
                self.gain = gain  {mark}
            def forward(self, x):
                return x @ self.gain
    """
    check(code, "TL203", project({"net.py": f"from gain import Gain\nnn.Sequential(Gain({given}))"}) / "gain.py")


def test_an_argument_that_may_be_a_number():
    code = """
        class Mask(nn.Module):
            def __init__(self, padding: torch.Tensor):
                super().__init__()
                self.padding = padding
            def forward(self, x):
                return x.eq(self.padding)
    """
    check(code, "TL203")


@pytest.mark.parametrize(("use", "mark"), [("x", TL203), ("x.to(self.device)", "")])
def test_a_device_that_only_the_constructor_may_be_told(use, mark):
    code = f"""
        class Bank(nn.Module):
            def __init__(self, device=None):
                super().__init__()
                self.device = device
                self.bank = torch.ones(3, 3)  {mark}
                if device is not None:
                    self.bank = self.bank.to(self.device)
            def forward(self, x):
                return self.bank @ {use}
    """
    check(code, "TL203")


@pytest.mark.parametrize(("use", "mark"), [("self.boost", TL203), ("self.boost.to(x.device)", "")])
def test_an_attribute_that_only_a_base_reads(project, use, mark):
    base = f"""
        class Base(nn.Module):
            def boosted(self, x: torch.Tensor):
                return x * {use}
    """
    code = f"""
        import torch
        from base import Base
        class Trainer(Base):
            def __init__(self):
                super().__init__()
                self.boost = torch.zeros(3)  {mark}
    """
    check(code, "TL203", project({"base.py": base}) / "trainer.py")


@pytest.mark.parametrize(
    ("transform", "mark"), [("Resample(2, 1)", "# expect: TL205"), ("LFCC()", "# expect: TL205"), ("Vol(2)", "")]
)
def test_an_audio_transform_with_a_buffer(transform, mark):
    code = f"""
        import torch, torchaudio
        def loss(wave: torch.Tensor):
            transform = torchaudio.transforms.{transform}  {mark}
            return transform(wave)
    """
    check(code, "TL205")


@pytest.mark.parametrize(("part", "mark"), [("weight.detach()", "# expect: TL206"), ("weight.detach().cpu()", "")])
@pytest.mark.parametrize("loop", ["weight in self.parameters()", "_, weight in self.named_parameters()"])
def test_each_weight_of_a_module(loop, part, mark):
    code = f"""
        class Net(nn.Module):
            def arrays(self, device):
                return [{part}.numpy() for {loop}]  {mark}
    """
    check(code, "TL206")


@pytest.mark.parametrize(("move", "severity"), [("x = x.cuda()", "error"), ("if is_fast: x = x.cuda()", "warning")])
def test_an_array_of_what_is_only_sometimes_moved(move, severity):
    assert severities(f"def show(x: torch.Tensor, is_fast):\n    {move}\n    return x.numpy()", "TL206") == [severity]


@pytest.mark.parametrize(("other", "mark"), [(".to(device)", "# expect: TL201"), ("", "")])
def test_an_arm_that_follows_a_device_is_not_the_cpus(other, mark):
    code = f"""
        class Style(nn.Module):
            def forward(self, x, is_styled):
                device = x.device
                if is_styled:
                    query = torch.zeros(3).cuda()  {mark}
                else:
                    query = torch.zeros(3){other}
                return x + query
    """
    check(code, "TL201")


SHIFT = "def shift(x, device):\n    return x.to(device) + torch.ones(3).cuda()\n"
TRAINER = """
    class Trainer:
        def fit(self):
            self.model.to(self.device)
        def step(self, batch):
            return self.model(batch.cuda())
"""


def test_only_a_files_one_fixed_gpu_is_an_error():
    assert severities(SHIFT, "TL201") == ["error"]
    assert severities(SHIFT + SHIFT.replace("shift", "again"), "TL201") == ["warning"] * 2


@pytest.mark.parametrize(("move", "severity"), [("x.cuda()", "warning"), ("x.cuda() if use_cuda else x", "error")])
def test_a_classes_option_is_nominal_where_other_files_fix_the_gpu(project, move, severity):
    root = project({"tools.py": f"def place(x, use_cuda):\n    return {move}"})
    assert severities(TRAINER, "TL201", root / "trainer.py") == [severity]
    assert severities(SHIFT, "TL201", root / "shift.py") == ["error"]


@pytest.mark.parametrize(("step", "mark"), [("if self.is_fast: token = token.cuda()", ""), ("pass", TL202)])
def test_what_the_next_round_moves(step, mark):
    code = f"""
        class Decode(nn.Module):
            def __init__(self):
                super().__init__()
                self.embed = nn.Embedding(3, 3)
            def forward(self, token, steps):
                for step in steps:
                    {step}
                    scores = self.embed(token)
                    token = torch.LongTensor([step])  {mark}
                return scores
    """
    check(code, "TL202")


@pytest.mark.parametrize(("name", "mark"), [("testShift", ""), ("tested", TL202)])
def test_a_test_in_camel_case(name, mark):
    check(f"def {name}(x: torch.Tensor):\n    return x + torch.ones(3)  {mark}", "TL202")


@pytest.mark.parametrize(("imported", "severity"), [("from net import Shift", "error"), ("", "warning")])
def test_a_module_that_no_program_names(project, imported, severity):
    code = """
        def place(x, device):
            return x.to(device)
        class Shift(nn.Module):
            def forward(self, x):
                return x + torch.ones(3)
    """
    train = f"{imported}\ndef train(model, device):\n    model.to(device).train()"
    assert severities(code, "TL202", project({"net.py": code, "train.py": train}) / "net.py") == [severity]


@pytest.mark.parametrize(
    ("move", "mark"),
    [("batch[key] = batch[key].to(device)", ""), ("labels = labels.to(device)", "# expect: TL206")],
)
def test_an_entry_that_is_read_before_its_batch_is_moved(move, mark):
    code = f"""
        def score(batch, device):
            labels = batch["labels"]
            for key in batch:
                {move}
            return labels.flatten().numpy()  {mark}
    """
    check(code, "TL206")


@pytest.mark.parametrize(
    ("tensor", "mark"), [("self.proj.weight", TL202), ("self.gain", TL202), ("torch.ones(3, 3).cpu()", "")]
)
def test_a_gradient_hook(tensor, mark):
    code = f"""
        class Diagonal(nn.Module):
            def __init__(self):
                super().__init__()
                self.proj = nn.Linear(3, 3)
                self.gain = nn.Parameter(torch.ones(3, 3))
                {tensor}.register_hook(self.keep_diagonal)
                {tensor}.register_hook(lambda grad: grad * torch.eye(3))  {mark}
            def keep_diagonal(self, grad):
                return grad * torch.eye(3)  {mark}
    """
    check(code, "TL202")


@pytest.mark.parametrize(("device", "mark"), [("device", "# expect: TL206"), ("'cpu'", "")])
def test_a_gradient_lies_with_its_input(device, mark):
    code = f"""
        def forces(energy_of, points, device):
            x = torch.tensor(points, device={device}, requires_grad=True)
            return torch.autograd.grad(energy_of(x), x)[0].numpy()  {mark}
    """
    check(code, "TL206")


@pytest.mark.parametrize(("given", "mark"), [("wave.to(device)", "# expect: TL205"), ("wave", "")])
def test_a_dataset_that_computes_on_a_device(given, mark):
    code = f"""
        import torch, torchaudio
        class Clips(torch.utils.data.Dataset):
            def prepare(self, wave: torch.Tensor, device):
                resample = torchaudio.transforms.Resample(2, 1)  {mark}
                return resample({given})
    """
    check(code, "TL205")
