"""What the project's torch, and the checks in its code, decide about a finding and its fix."""

import pytest

from tests.linting import check, fix, lint, snippet

CODES = "TL105,TL701,TL702,TL703,TL704,TL705"
PLATEAU = "torch.optim.lr_scheduler.ReduceLROnPlateau(o, verbose=True)"
BYTE_MASK = "x.masked_fill(m.byte(), 0)"
PRETRAINED = "import torchvision\ntorchvision.models.vgg16(pretrained=True)"


def pinned(*version):
    return {"target_torch": version, "newest_torch": version}


@pytest.mark.parametrize(
    ("code", "options", "expected"),
    [
        ("torch.qr(a)", {"target_torch": (2, 14)}, "TL701 error"),
        ("torch.qr(a)", {"target_torch": (2, 13)}, "TL702 warning"),
        ("torch.qr(a)", {}, "TL702 warning"),
        ("torch.eye(2).cholesky()", {"target_torch": (2, 14)}, "TL701 error"),
        ("torch.jit.script(f)", {"target_torch": (2, 16)}, "TL701 error"),
        ("torch.jit.script(f)", {"target_torch": (2, 15)}, ""),
        ("torch.jit.script(f)", {}, ""),
        ("torch.eig(a)", {}, "TL701 warning"),
        ("if torch.__version__ >= '2.0':\n    torch.eig(a)", {}, "TL701 error"),
        (BYTE_MASK, {"target_torch": (2, 1)}, "TL701 error"),
        (BYTE_MASK, {"target_torch": (2, 0)}, "TL701 warning"),
        (BYTE_MASK, pinned(2, 0), ""),
        (PLATEAU, pinned(1, 6), ""),
        (PLATEAU, {"newest_torch": (2, 6)}, ""),
        ("torch.cuda.amp.GradScaler()", pinned(2, 3), ""),
        ("torch.cuda.amp.GradScaler()", pinned(2, 4), "TL702 warning"),
        ("torch.cuda.amp.GradScaler()", {"newest_torch": (1, 13)}, ""),
        ("torch.utils.checkpoint.checkpoint(f, x)", pinned(2, 0), ""),
        ("torch.distributed.all_gather_into_tensor(a, b)", pinned(2, 14), "TL702 warning"),
        ("torch.distributed.all_gather_into_tensor(a, b)", pinned(2, 15), ""),
    ],
)
def test_rank(code, options, expected):
    assert " ".join(f"{found.code} {found.severity}" for found in lint(snippet(code), CODES, **options)) == expected


@pytest.mark.parametrize(
    ("code", "is_safe_when_assumed"),
    [
        ("torch.cuda.amp.GradScaler()", False),
        ("from functorch import vmap", False),
        ("torch.utils.checkpoint.checkpoint(f, x)", False),
        (PRETRAINED, False),
        (PLATEAU, False),
        (PLATEAU.replace("True", "False"), True),
        ("nn.init.normal(w)", True),
        ("p.add_(-lr, g)", True),
        ("from torch._six import inf", True),
    ],
)
def test_a_fix_that_needs_a_newer_torch_is_safe_only_if_that_is_declared(code, is_safe_when_assumed):
    [assumed], [declared] = lint(snippet(code), CODES), lint(snippet(code), CODES, target_torch=(2, 13))
    assert assumed.fix.is_safe == is_safe_when_assumed
    assert declared.fix.is_safe


@pytest.mark.parametrize(
    "test",
    [
        "Version(torch.version.cuda) >= Version('11.0')",
        "torch.version.cuda < '11.8'",
        "torch.backends.cudnn.version() >= 8000",
        "torch.cuda.get_device_capability() >= (8, 0)",
        "torch.equal(x, torch.zeros(3, 3))",
        "x.shape == torch.Size((3, 3))",
        "pytorch_lightning.__version__ >= '2.6'",
        "torch_geometric.__version__ < '2.0'",
        "torchvision.__version__ < '0.13'",
        "hasattr(torchvision.models, 'get_model')",
        "compare_version('torchmetrics', '>=', '2.6')",
        "is_torch_xla_version('>=', '2.6')",
        "TORCHVISION_GREATER_EQUAL_0_13",
        "sys.version_info >= (3, 9)",
        "'+cu' in torch.__version__",
        "getattr(torch.version, 'hip', None) is None",
    ],
)
def test_only_torchs_own_version_is_taken_for_torchs(test):
    code = f"""
        import sys, torch, torchvision, pytorch_lightning, torch_geometric
        from helpers import is_torch_xla_version, TORCHVISION_GREATER_EQUAL_0_13
        if {test}:
            torch.load(p), torch.cuda.amp.GradScaler()  # expect: TL105
        else:
            torch.load(p), torch.cuda.amp.GradScaler()  # expect: TL105
    """
    check(code, CODES, target_torch=(2, 1))


@pytest.mark.parametrize(
    "test",
    [
        "compare_version('torch', '>=', '2.6')",
        "RequirementCache('torch>=2.6')",
        "parse(self.torch_version) >= parse('2.6')",
        "check_version(torch.__version__, '>=2.6')",
    ],
)
def test_a_helper_that_checks_torchs_version(test):
    check(f"if {test}:\n    torch.load(p)\nelse:\n    torch.load(p)", CODES, target_torch=(2, 1))


def test_torchvisions_version_counts_for_its_own_api():
    code = "import torchvision\nif torchvision.__version__ >= '0.13':\n    {}\nelse:\n    {}\n"
    old, new = "torchvision.models.vgg16(pretrained=False)", "torchvision.models.vgg16(weights=None)"
    assert fix(code.format(old, old), CODES, unsafe=False) == code.format(new, old)
