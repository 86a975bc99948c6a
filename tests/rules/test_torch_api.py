import re
import textwrap

import pytest

from tests.linting import check, fix, lint, snippet
from torchlint.knowledge import vision

TABLE_RULES = "TL701,TL702,TL704,TL707"


def marked(code, rule):
    """`# !` stands for the rule's expectation."""
    return textwrap.dedent(code).replace("# !", f"# expect: {rule}")


def fixed(code, codes=TABLE_RULES, **options):
    """The fixed snippet, without the imports that it was given. The project declares its torch."""
    options.setdefault("target_torch", (2, 13))
    source = snippet(code)
    added = source.removesuffix(textwrap.dedent(code).strip("\n") + "\n")
    return fix(source, codes, **options).removeprefix(added).rstrip("\n")


@pytest.mark.parametrize(
    "code",
    [
        "import torch as th\ndef f(a):\n    return th.symeig(a)  # !",
        "from torch import symeig as e  # !\ndef f(a):\n    return e(a)",
        "def f(a):\n    from torch import solve as s  # !\n    return s(a, a)",
        "def f(a):\n    import torch as t\n    return t.solve(a, a)  # !",
        "solver = torch.solve  # !\ndef f(a):\n    return solver(a, a)",
        "def f(a):\n    return (torch  # !\n        .eig(a))[0]",
        "def f(a: torch.Tensor):\n    return a.symeig()  # !",
        "import torch._six  # !",
        "from torch import _six  # !",
        "from torch._six import *  # !",
        "from torch._six import (\n    PY3,  # !\n    inf,  # !\n)",
        "def f():\n    return torch._six.PY3  # !",
        "from torchvision.transforms.functional_tensor import rgb_to_grayscale  # !",
        "import torchvision.transforms as T\ndef f():\n    return T.Scale(3)  # !",
        "from torch.optim import lr_scheduler as s\ndef f(o, v):\n    return s.StepLR(o, 1, verbose=v)  # !",
        "def f(x):\n    return torch.fft(x, 2)  # !",
        "def f(x, n):\n    m = torch.ones(n).triu().byte()\n    return x.masked_fill(m[None].to(x.device), 0)  # !",
        "def f(x):\n    return torch.fft.fft(x), torch.linalg.solve(x, x), torch.linalg.eig(x)",
        "import torch.fft\nfrom torch import fft",
        "import scipy.linalg, torch\ndef f(problem):\n    return problem.solve(), scipy.linalg.eig(problem)",
        "def f(torch):\n    return torch.solve(1)",
        "from .linalg import symeig\nsymeig(1)",
        "def f(o, **options):\n    return torch.optim.lr_scheduler.StepLR(o, 1, **options)",
        "def f(x, m):\n    return x.masked_fill(m.byte() == 0, 0), x.masked_fill(m.byte().bool(), 0)",
        "def f(x, m):\n    m = m.byte()\n    m = m.bool()\n    return x.masked_fill(m, 0)",
        "torch.symeig = torch.linalg.eigh\ndef f(a):\n    return torch.symeig(a)",
    ],
)
def test_removed(code):
    check(marked(code, "TL701"), "TL701")


@pytest.mark.parametrize(
    "code",
    [
        "from torch.cuda import amp\ndef f():\n    return amp.GradScaler()  # !",
        "from torch.cuda.amp.autocast_mode import autocast  # !\n@autocast()\ndef f(): ...",
        "from torch.nn import init\ndef f(w):\n    init.normal(w)  # !\n    init.normal_(w)",
        "from torch import *\ndef f(a):\n    return qr(a)  # !",
        "def f(a):\n    return f(torch.qr(a))  # !",
        "from functorch import grad  # !\ndef f(g, x):\n    return grad(g), x.grad",
        "def f(m):\n    return torch.quantization.quantize_dynamic(m)  # !",
        "from torchvision.transforms import v2, ToTensor\nv2.ToTensor()  # !\nToTensor()",
        "def f(x):\n    return torch.meshgrid(g(x, indexing=1), x)  # !",
        "grid = torch.meshgrid\ndef f(x):\n    return grid(x)  # !",
        "def f(x):\n    grid = torch.meshgrid\n    return grid(x)  # !",
        "def f(x, a, k):\n    return torch.meshgrid(*a, indexing='xy'), torch.meshgrid(x, **k)",
        "def f(p, g, lr):\n    p.data.add_(-lr, g)  # !\n    p.data.add_(g, alpha=-lr)",
        "def f(cache, x, y):\n    cache.add(x, y), torch.Tensor.add_(x, y), torch.add(x, y)",
        "def f(x, y, size_average=True):\n    return F.mse_loss(x, y, size_average=size_average)  # !",
        "def f(x, y, size_average=None):\n    return F.mse_loss(x, y, size_average, None)",
        "def f():\n    return nn.MSELoss(False)  # !",
        "def f(x: torch.Tensor):\n    return torch.tensor(x + 1)  # !",
        "def f(x: torch.Tensor, y):\n    return torch.tensor(y), torch.tensor(x.shape), torch.tensor([x.sum()])",
        "def f(mean: torch.Tensor):\n    return torch.tensor(mean)",
        "from torch.autograd import Variable\ndef f(x):\n    return Variable(x, volatile=True)  # !",
        "from torch.autograd import Variable\ndef f(x):\n    return Variable(x, volatile=False), torch.sigmoid(x)",
        "def f(s: torch.cuda.amp.GradScaler):\n    return isinstance(s, (int, torch.cuda.amp.GradScaler))",
        "torch.tensor(1 / nn.init._calculate_correct_fan(w, mode)), torch.tensor(nn.init.calculate_gain(kind))",
        "def f(x: torch.Tensor):\n    return torch.tensor(x.transpose(2, 0, 1))",
        "from torch.nn.utils.weight_norm import WeightNorm",
        "def f(n):\n    return [torch.ones(i) for i in range(n)]",
    ],
)
def test_deprecated(code):
    check(marked(code, "TL702"), "TL702")


def test_private_and_discouraged():
    code = """
        import torch
        from torch.utils.data._utils.collate import default_collate  # expect: TL704
        from torch.utils.data._utils.collate import np_str_obj_array_pattern
        class Net(torch.nn.Module):
            def forward(self, x: torch.Tensor):
                x = self.norm(x) / x.norm()  # expect: TL707
                return torch.linalg.norm(x), torch.jit.is_scripting()
        @torch.jit.script  # expect: TL707
        def f(x): ...
    """
    check(code, TABLE_RULES)


def test_common_words_are_not_reported():
    code = """
        def f(self, x: torch.LongTensor, seen):
            for i in range(3):
                seen.add(self.norm(x).grad, )
            return F.mse_loss(x, torch.tensor([i])), random.uniform(0, 1), torch.meshgrid(x, indexing="ij")
    """
    check(code, TABLE_RULES)


@pytest.mark.parametrize(
    ("code", "since"),
    [
        ("torch.cuda.amp.GradScaler()", (2, 3)),
        ("torch.meshgrid(a, b)", (1, 10)),
        ("torch.distributed.all_gather_into_tensor(a, b)", (2, 13)),
        ("import torchvision.transforms.v2 as T\nT.ToTensor()", (2, 1)),
        ("import torchvision\ntorchvision.models.vgg16(pretrained=True)", (1, 12)),
        ("torch.utils.checkpoint.checkpoint(f, x)", (1, 11)),
        ("torch.utils.checkpoint.checkpoint_sequential(f, 2, x)", (2, 0)),
    ],
)
def test_no_advice_that_the_target_cannot_follow(code, since):
    older = (since[0], since[1] - 1) if since[1] else (1, 13)
    assert lint(snippet(code), "TL702,TL703,TL705", target_torch=since)
    assert not lint(snippet(code), "TL702,TL703,TL705", target_torch=older)


def test_a_removal_is_reported_for_any_target():
    source = snippet("torch.symeig(a, True)")
    ancient, old, new = (lint(source, "TL701", target_torch=target)[0] for target in ((1, 7), (1, 13), (2, 0)))
    assert [each.severity for each in (ancient, old, new)] == ["warning", "warning", "error"]
    assert "needs torch 1.8" in ancient.help
    assert not ancient.fix
    assert old.fix


OLD, NEW = "torch.cuda.amp.GradScaler()", "torch.amp.GradScaler()"


@pytest.mark.parametrize(
    ("prelude", "is_new"),
    [
        ("", "torch.__version__ >= '2.3'"),
        ("", "'2.3' <= torch.__version__"),
        ("", "not version.parse(torch.__version__) < version.parse('2.3.0')"),
        ("", "int(torch.__version__.split('.')[0]) >= 2 and wanted"),
        ("", "not torch.__version__.startswith('1.')"),
        ("V = tuple(map(int, torch.__version__.split('.')[:2]))", "V >= (2, 3)"),
        ("major, minor = torch.__version__.split('.')[:2]", "int(major) > 1"),
        ("RECENT = torch.__version__ >= '2.3'", "RECENT"),
        ("def recent():\n    return torch.__version__ >= '2.3'", "recent()"),
        ("import importlib.metadata as m, torch", "parse(m.version('torch')) >= parse('2.3')"),
        ("import torch\nfrom accelerate.utils import is_torch_version", "is_torch_version('>=', '2.3')"),
        ("import torch\nfrom fabric.imports import _TORCH_GREATER_EQUAL_2_3 as ok", "ok"),
        ("", "hasattr(torch.amp, 'GradScaler')"),
        ("", "getattr(torch.amp, 'GradScaler', None) is not None"),
        ("", "'GradScaler' in dir(torch.amp)"),
        ("try:\n    import torch.xpu\n    ok = True\nexcept ImportError:\n    ok = False", "ok"),
        ("ok = False\ntry:\n    import torch.xpu\n    ok = True\nexcept ImportError:\n    pass", "ok"),
    ],
)
def test_only_the_old_arm_of_a_check_is_left_alone(prelude, is_new):
    body = f"def f():\n    if {is_new}:\n        return {OLD}  # !\n    return {OLD}\nx = {NEW} if {is_new} else {OLD}"
    check(marked(f"{prelude}\n{body}", "TL702"), "TL702")


@pytest.mark.parametrize(
    "code",
    [
        f"try:\n    from torch.amp import GradScaler\nexcept ImportError:\n    s = {OLD}",
        f"try:\n    s = {NEW}\nexcept Exception:\n    s = {OLD}",
        f"def f():\n    try:\n        return {NEW}\n    except AttributeError:\n        pass\n    return {OLD}",
        f"def old():\n    return {OLD}\nif torch.__version__ < '2.3':\n    old()",
        "S = torch.cuda.amp.GradScaler\nif hasattr(torch.amp, 'GradScaler'):\n    S = torch.amp.GradScaler",
        "S = torch.cuda.amp.GradScaler  # expect: TL702\nif wanted:\n    S = Other",
        "PATCHED = {'normal': nn.init.normal, 'normal_': nn.init.normal_}",
        "S = getattr(torch.amp, 'GradScaler', torch.cuda.amp.GradScaler)",
        "try:\n    from torch._six import inf\nexcept ImportError:\n    from math import inf\nprint(inf)",
        "if torch.__version__ < '1.9':\n    from torch._six import int_classes\ndef f():\n    return int_classes",
        "if hasattr(torch, 'rfft'):\n    torch.rfft(x)",
        "def f(new_torch):\n    return torch.meshgrid(a, indexing='ij') if new_torch else torch.meshgrid(a)",
        "if not has_version(2):\n    torch.symeig(a)\nelse:\n    torch.linalg.eigh(a)",
        "if fast:\n    torch.symeig(a)  # expect: TL701\nelse:\n    torch.linalg.eigh(a)",
        "try:\n    torch.symeig(a)\nexcept RuntimeError:\n    torch.linalg.eigh(a)",
        "try:\n    import yaml\n    torch.symeig(a)  # expect: TL701\nexcept ImportError:\n    pass",
        f"try:\n    run()\nexcept ValueError:\n    {OLD}  # expect: TL702",
        f"import sys, torch\nif sys.version_info < (3, 9):\n    {OLD}  # expect: TL702",
        f"if not hasattr(config, 'scaler'):\n    {OLD}  # expect: TL702",
        f"def f():\n    if torch.__version__ == '2.0.0':\n        raise Broken\n    {OLD}  # expect: TL702",
    ],
)
def test_fallbacks(code):
    check(code, TABLE_RULES)


def test_a_check_raises_the_target_of_its_new_arm():
    check(f"if torch.__version__ >= '2.3':\n    {OLD}  # expect: TL702\n{OLD}", "TL702", target_torch=(2, 0))


def test_a_check_may_be_in_another_file(tmp_path):
    (tmp_path / "compat.py").write_text("import torch\nRECENT = torch.__version__ >= '2.3'\n")
    code = f"import torch\nfrom compat import RECENT\nif RECENT:\n    {OLD}  # expect: TL702\nelse:\n    {OLD}"
    check(code, "TL702", tmp_path / "model.py")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import torch, torch as th\nth.ger(a, b)", "import torch, torch as th\nth.outer(a, b)"),
        ("from torch import ger as g\ng(a, b)", "from torch import outer as g\ng(a, b)"),
        ("from torch import ger, nn\nger(a, b)", "import torch\nfrom torch import nn\ntorch.outer(a, b)"),
        (
            "def f(a):\n    from torch import qr, nn\n    qr(a)",
            "def f(a):\n    from torch import nn\n    torch.linalg.qr(a)",
        ),
        (
            "from functorch import grad, make_fx  # why\ngrad(f)",
            "from functorch import make_fx  # why\nfrom torch.func import grad\ngrad(f)",
        ),
        (
            "from torch.cuda import amp\namp.autocast(False)",
            'import torch\ntorch.amp.autocast("cuda", enabled=False)',
        ),
        (
            "from torch._six import inf, string_classes\nf(inf, string_classes)",
            "from math import inf\nf(inf, (str, bytes))",
        ),
        ("torch.cuda.amp.autocast(on, kind)", 'torch.amp.autocast("cuda", enabled=on, dtype=kind)'),
        ("torch.cuda.amp.autocast(on := f())", 'torch.amp.autocast("cuda", enabled=(on := f()), dtype=torch.float16)'),
        (
            "torch.cpu.amp.autocast(\n    on,  # why\n)",
            'torch.amp.autocast(\n    "cpu",\n    enabled=on,  # why\n    dtype=torch.bfloat16,\n)',
        ),
        ("f('a', torch.cuda.amp.GradScaler(**options))", "f('a', torch.amp.GradScaler('cuda', **options))"),
        ('f"{torch.qr(a, False)}"', "f\"{torch.linalg.qr(a, mode='complete')}\""),
        ("torch.qr(input=a, some=b or c)", 'torch.linalg.qr(a, mode="reduced" if (b or c) else "complete")'),
        ("torch.cholesky(torch.cholesky((a)), up)", "torch.linalg.cholesky(torch.linalg.cholesky((a)), upper=up)"),
        ("(torch.eye(2) * 2).symeig(True)", 'torch.linalg.eigh((torch.eye(2) * 2), UPLO="U")'),
        ("torch.symeig(a, True, False)", 'torch.linalg.eigh(a, UPLO="L")'),
        ("torch.symeig(a, upper=False, eigenvectors=True)", 'torch.linalg.eigh(a, UPLO="L")'),
        (
            "torch.chain_matmul(\n    a,  # why\n    b,\n    out=c)",
            "torch.linalg.multi_dot(\n    [a,  # why\n    b],\n    out=c)",
        ),
        ("torch.range(1, len(a) << 1, dtype=t)", "torch.arange(1.0, (len(a) << 1) + 1, dtype=t)"),
        ("torch.range(5, end=0, step=-2, out=r)", "torch.arange(5, end=-1, step=-2, out=r)"),
        ("nn.L1Loss(False, True)", 'nn.L1Loss(reduction="sum")'),
        ("F.nll_loss(a, b, reduce=False, ignore_index=0)", 'F.nll_loss(a, b, reduction="none", ignore_index=0)'),
        ("a.mul_(b).addcmul_(1 - b, g, g)", "a.mul_(b).addcmul_(g, g, value=1 - b)"),
        ("not torch.has_mps", "not torch.backends.mps.is_built()"),
        ("x.masked_fill((1 - m).byte(), 0)", "x.masked_fill((1 - m).byte().to(torch.bool), 0)"),
        ("x.masked_fill((m > 0).byte(), 0)", "x.masked_fill((m > 0).to(torch.bool), 0)"),
        ("torch.range(len(a), len(b))", "torch.arange(len(a), len(b) + 1, 1.0)"),
        ("torch.range(len(a), end=len(b))", "torch.arange(len(a), end=len(b) + 1, step=1.0)"),
        ("torch.range(len(a), 0, -1)", "torch.arange(len(a), -1, -1.0)"),
        ("torch.range(0, 3, dtype=torch.long)", "torch.arange(0, 4, dtype=torch.long)"),
        ("on = torch.is_autocast_cpu_enabled()", 'on = torch.is_autocast_enabled("cpu")'),
        ("from torch._six import int_classes as whole\nf(whole)", "whole = int\nf(whole)"),
    ],
)
def test_safe_fixes(before, after):
    assert fixed(before, unsafe=False) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from torch import ger, nn", "from torch import nn"),
        (
            "from torch.optim.lr_scheduler import _LRScheduler\nclass A(_LRScheduler): pass\nB = _LRScheduler",
            "from torch.optim.lr_scheduler import LRScheduler\nclass A(LRScheduler): pass\nB = LRScheduler",
        ),
        (
            "from torch.optim.lr_scheduler import (\n    StepLR,\n    _LRScheduler,\n)\nB = _LRScheduler",
            "from torch.optim.lr_scheduler import (\n    StepLR,\n    LRScheduler,\n)\nB = LRScheduler",
        ),
        ("torch.range(0, n - 1, dtype=t)", "torch.arange(0.0, n, dtype=t)"),
        ("torch.range(9, n - 1, -1, dtype=t)", "torch.arange(9.0, n - 1 - 1, -1, dtype=t)"),
        ("def f():\n    torch.has_mkldnn", "def f():\n    torch.backends.mkldnn.is_available()"),
        ("torch.chain_matmul(*ms)", "torch.linalg.multi_dot([*ms])"),
        ("a.add_(f(), g())", "a.add_(g(), alpha=f())"),
        ("torch.solve(b, a).solution.t()", "torch.linalg.solve(a, b).t()"),
        ("torch.symeig(a)", 'torch.linalg.eigh(a, UPLO="U")'),
        (
            f"isinstance({OLD}, torch.cuda.amp.GradScaler)",
            'isinstance(torch.amp.GradScaler("cuda"), torch.cuda.amp.GradScaler)',
        ),
    ],
)
def test_unsafe_fixes(before, after):
    assert fixed(before, unsafe=False) == before
    assert fixed(before) == after


@pytest.mark.parametrize(
    "code",
    [
        "@torch.jit.script\ndef f():\n    return torch.is_autocast_cpu_enabled()",
        "torch.range(0, 2.5)",
        "torch.range(0, n / 2)",
        "torch.range(0, 4, step)",
        "torch.range(0, 1, 0.25)",
        "torch.chain_matmul(a)",
        "torch.sparse.FloatTensor(2, 3, 4)",
        "torch.cholesky(*args)",
        "torch.qr(a, **options)",
        "torch.qr(some=False, input=a)",
        "map(torch.cholesky, matrices)",
        "torch.cuda.amp.autocast(**options)",
        "class Scaler(torch.cuda.amp.GradScaler): ...",
        "torch.lu(a, get_infos=True)",
        "x, lu = torch.solve(b, a)\nprint(lu)",
        "a.add_(\n    rate,  # why\n    g,\n)",
        "(torch  # why\n    .ger(a, b))",
        "nn.MSELoss(False, reduction='mean')",
        "F.nll_loss(a, b, None, False, 0)",
        "nn.utils.weight_norm(layer)",
        "x.masked_fill(~m.byte(), 0)",
        "from torch import qr\ndef f(torch):\n    return qr(torch)",
        "from torch import ger\n__all__ = ['ger']",
    ],
)
def test_no_fix_when_unsure(code):
    assert lint(snippet(code), TABLE_RULES)
    assert fixed(code) == code


@pytest.mark.parametrize(
    "code",
    [
        "def f(p):\n    return torch.load(p, 'cpu')  # !",
        "from torch import load as read\ndef f(p):\n    return read(p)  # !",
        "from torch.serialization import load\ndef f(p):\n    return load(p)  # !",
        "torch.load(p, weights_only=False), torch.load(p, **k), torch.load(p, pickle_module=k)",
        "import json, torch\ndef f(p):\n    return json.load(p), torch.jit.load(p), torch.hub.load(p)",
        "try:\n    torch.load(p, weights_only=True)\nexcept TypeError:\n    torch.load(p)",
        "def f(p):\n    return torch.load(p) if torch.__version__ >= '2.6' else torch.load(p)",
    ],
)
def test_unsafe_load(code):
    check(marked(code, "TL105"), "TL105", target_torch=(2, 5))
    check(code, "TL105", target_torch=(2, 6))
    check(code, "TL105")


def test_unsafe_load_fix():
    assert fixed("torch.load(p)", "TL105", target_torch=(1, 13)) == "torch.load(p, weights_only=True)"
    assert fixed("torch.load(p)", "TL105", target_torch=(1, 13), unsafe=False) == "torch.load(p)"
    assert not lint(snippet("torch.load(p)"), "TL105", target_torch=(1, 12))
    assert lint(snippet("torch.load(p)"), "TL105", newest_torch=(2, 5))


@pytest.mark.parametrize(
    ("code", "is_fixed"),
    [
        ("net = torch.load(p)\nnet.eval()", False),
        ("net = torch.load(p).to(device)\nnet(x)", False),
        ("state = torch.load(p)\nprint(state['args'].lr)", False),
        ("state = torch.load(p)\nnet = state['net']\nnet.eval()", False),
        ("torch.save(nn.Linear(1, 1), 'a.pt')\nr = torch.load('a.pt')", False),
        ("def save(net, args):\n    f({'net': net.state_dict(), 'args': args}, args.out)\ntorch.load(p)['net']", False),
        ("def save(net, step):\n    f({'net': net.state_dict(), 'step': step})\ntorch.load(p)['net'].items()", True),
        ("def save(p):\n    torch.save(nn.Linear(1, 1), p)\ndef read(p):\n    return torch.load(p)", True),
        ("x = torch.load(p).to(device)\nprint(x.shape, x[0].float())", True),
        ("net.load_state_dict(torch.load(p))", True),
    ],
)
def test_a_checkpoint_that_is_seen_to_hold_objects_gets_no_fix(code, is_fixed):
    [found] = lint(snippet(code), "TL105", target_torch=(2, 4))
    assert bool(found.fix) == is_fixed


@pytest.mark.parametrize(
    ("call", "added"),
    [
        ("checkpoint(f, *xs)", "True"),
        ("checkpoint(f, x, preserve_rng_state=False)", "True"),
        ("checkpoint(lambda x, mask: x, x, mask=m)", "False"),
        ("cp.checkpoint_sequential(fs, 2, input=x)", "True"),
        ("cp.checkpoint_sequential(fs, 2, x, False)", None),
        ("checkpoint(f, x, use_reentrant=flag)", None),
        ("checkpoint(f, x, **options)", None),
        ("x.checkpoint(f)", None),
    ],
)
def test_checkpoint(call, added):
    code = f"import torch.utils.checkpoint as cp\nfrom torch.utils.checkpoint import checkpoint\ndef f(x):\n    {call}"
    assert bool(lint(snippet(code), "TL703")) == bool(added)
    assert fixed(code, "TL703", unsafe=False) == (f"{code[:-1]}, use_reentrant={added})" if added else code)


@pytest.mark.parametrize(
    ("function", "parameters", "is_safe"),
    [
        ("make(layer)", "*inputs", None),
        ("make(layer)", "*inputs, **options", True),
        ("make(layer)", "x, *, mode", True),
        ("layer", "*inputs", False),
    ],
)
def test_checkpoint_with_a_keyword_for_its_function(function, parameters, is_safe):
    code = f"""
        def run(layer, x):
            def make(module):
                def call({parameters}): ...
                return call
            return torch.utils.checkpoint.checkpoint({function}, x, mode=1)
    """
    [found] = lint(snippet(code), "TL703", target_torch=(2, 0))
    assert "raises ValueError" in found.message
    assert (found.fix and found.fix.is_safe) is is_safe


@pytest.mark.parametrize(
    ("parameter", "first", "is_fixed"),
    [
        ("dim=None", "pass", False),
        ("dim: int | None", "pass", False),
        ("dim=1", "dim = options.dim", False),
        ("dim=None", "if dim is None: dim = -1", True),
        ("dim=-1", "pass", True),
        ("dim", "dim = (0, 1)", True),
    ],
)
def test_logsumexp_refuses_a_dim_of_none(parameter, first, is_fixed):
    code = f"def f(x, {parameter}):\n    {first}\n    return torch.log(torch.sum(torch.exp(x), dim=dim))"
    [found] = lint(snippet(code), "TL706")
    assert bool(found.fix) == is_fixed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("models.resnet50(pretrained=True)", 'models.resnet50(weights="IMAGENET1K_V1")'),
        (
            "models.resnet.resnet18(True, progress=False)",
            'models.resnet.resnet18(weights="IMAGENET1K_V1", progress=False)',
        ),
        ("models.vgg16(pretrained=False)", "models.vgg16(weights=None)"),
        ("models.vgg16(pretrained=not a)", 'models.vgg16(weights="IMAGENET1K_V1" if (not a) else None)'),
        ("models.video.r3d_18(pretrained=True)", 'models.video.r3d_18(weights="KINETICS400_V1")'),
        (
            "models.detection.ssd300_vgg16(pretrained=True, pretrained_backbone=False)",
            'models.detection.ssd300_vgg16(weights="COCO_V1", weights_backbone=None)',
        ),
        ("getattr(models, name)(pretrained=False)", "getattr(models, name)(weights=None)"),
        ("models.__dict__[name](pretrained=True)", None),
        ("models.quantization.resnet18(pretrained=True, quantize=q)", None),
        ("models.resnet18(True, False)", None),
    ],
)
def test_pretrained(before, after):
    start = "from torchvision import models\ndef f():\n    return "
    assert lint(snippet(start + before), "TL705")
    assert fixed(start + before, "TL705", unsafe=False) == start + (after or before)


def test_pretrained_look_alikes():
    code = """
        import timm
        from torchvision.models import resnet50
        def f(weights):
            return timm.models.resnet50(pretrained=True), resnet50(weights), resnet50(weights=None), resnet50()
    """
    check(code, "TL705")


def test_the_table_of_weights_names_no_moving_default():
    names = {name for keywords in vision.builders().values() for name in keywords.values()}
    assert all(re.fullmatch(r"|[A-Z][A-Z0-9_]+", name) and name != "DEFAULT" for name in names)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.log(1 + x)", "torch.log1p(x)"),
        ("torch.log(x * y + 1.0)", "torch.log1p(x * y)"),
        ("(1 + x / 2).log().sum()", "(x / 2).log1p().sum()"),
        ("2 * (torch.exp(-y) - 1.)", "2 * (torch.expm1(-y))"),
        ("x.exp() - 1 - y", "x.expm1() - y"),
        ("torch.log(torch.sum(torch.exp(y), 1, keepdim=True))", "torch.logsumexp(y, 1, keepdim=True)"),
        ("(x * 2).exp().sum(dim=-1).log()", "(x * 2).logsumexp(dim=-1)"),
        ("torch.log(torch.exp(x).sum())", None),
        ("torch.log(\n        1 + x  # why\n    )", None),
    ],
)
def test_unstable_math(before, after):
    start = "def f(x: torch.Tensor, y):\n    return "
    assert len(lint(snippet(start + before), "TL706")) == 1
    assert fixed(start + before, "TL706") == start + (after or before)


@pytest.mark.parametrize(
    "expression",
    [
        "math.log(1 + y), np.exp(y) - 1, y.exp() - 1",
        "torch.log(2 + x), torch.log(x + 1e-8), y * torch.exp(x) - 1",
        "torch.log(1 + torch.floor(x).float())",
        "torch.log(torch.arange(y) + 1)",
        "torch.log(torch.exp(x - x.max()).sum(1))",
    ],
)
def test_stable_math(expression):
    check(f"import math, numpy as np, torch\ndef f(x: torch.Tensor, y):\n    return {expression}", "TL706")


def test_opt_in_speed_rules():
    code = """
        from torch.utils.data import DataLoader, TensorDataset
        def f(data, n, options, optimizer):
            DataLoader(data)  # expect: TL708
            DataLoader(data, num_workers=0)  # expect: TL708
            DataLoader(data, num_workers=n), DataLoader(data, 1, True, None, None, 2), DataLoader(data, **options)
            DataLoader(TensorDataset(data))
        def g(optimizer, flag):
            optimizer.zero_grad(set_to_none=False)  # expect: TL709
            optimizer.zero_grad(False)  # expect: TL709
            optimizer.zero_grad(), optimizer.zero_grad(flag), optimizer.zero_grad(set_to_none=True)
    """
    check(code, "TL708,TL709")
