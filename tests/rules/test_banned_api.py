import pytest

from tests.command import findings, found, torchlint, write
from tests.linting import check

pytestmark = pytest.mark.usefixtures("scratch")


def banning(names, code, path=None):
    return check(code, "TL711", path, banned_api=tuple((name, "No") for name in names.split()))


def test_a_function_through_imports_and_aliases():
    banning(
        "torch.cuda.synchronize print torch.nn.modules.linear.Linear",
        """
        import torch
        import torch.cuda as gpu
        from torch import nn
        from torch.cuda import synchronize as wait, empty_cache
        torch.cuda.synchronize()  # expect: TL711
        gpu.synchronize()  # expect: TL711
        hooks = [wait]  # expect: TL711
        empty_cache(), torch.cpu.synchronize(), stream.synchronize()
        class Wide(nn.Linear): ...  # expect: TL711
        print(1)  # expect: TL711
        def shadowed(print, wait):
            print(wait, printer.print, dict(print=1))
        """,
    )


def test_a_module_with_all_that_is_in_it():
    reported = banning(
        "apex torch.cuda torch.cuda.amp.autocast",
        """
        import torch, apex_utils
        try:
            from apex.normalization import FusedLayerNorm as Norm
        except ImportError:
            from torch.nn import LayerNorm as Norm
        Norm(3)  # expect: TL711
        torch.cuda.nvtx.range_push("a")  # expect: TL711
        torch.cuda.amp.autocast()  # expect: TL711
        apex_utils.cuda, torch.cuda_like
        """,
    )
    assert [finding.source for finding in reported] == ["Norm", "torch.cuda", "torch.cuda.amp.autocast"]
    assert reported[2].message == "`torch.cuda.amp.autocast` is banned: No"


@pytest.mark.parametrize("statement", ["import apex.amp", "from apex import amp", "from apex.amp import *"])
def test_an_import_that_is_the_only_use(statement):
    banning("apex.amp", f"{statement}  # expect: TL711\nimport apex.other")


def test_members_of_tensors_and_of_classes():
    banning(
        "Tensor.item torch.Tensor.data Tensor.cuda torch.nn.Module.half torch.optim.SGD.zero_grad",
        """
        import numpy, torch
        class Net(torch.nn.Module):
            def forward(self, x, config):
                y = x.cuda()  # expect: TL711
                y.data = 1  # expect: TL711
                self.half()  # expect: TL711
                return y.half().sum().item()  # expect: TL711
        torch.Tensor.cuda(unknown)  # expect: TL711
        Net().cuda(), numpy.ones(1).item(), response.data
        torch.optim.SGD([]).zero_grad()  # expect: TL711
        torch.optim.Adam([]).zero_grad()
        """,
    )


def test_the_projects_own_names(scratch):
    write({"acme/__init__.py": "from .io import read", "acme/io.py": "from torch import load\ndef read(): ..."})
    write({"acme/old/__init__.py": "", "acme/old/nets.py": "class Net: ...", "pyproject.toml": ""})
    names = "acme.io.read acme.io.load acme.old"
    code = """
        import acme, torch
        from acme.io import load
        from .io import read
        from .old.nets import Net
        read()  # expect: TL711
        acme.read()  # expect: TL711
        Net()  # expect: TL711
        load()  # expect: TL711
        torch.load()
    """
    banning(names, code, scratch / "acme/train.py")
    banning(names, "import torch\ndef read(): ...\nread()", scratch / "acme/io.py")
    banning(names, "from .nets import Net\nNet()", scratch / "acme/old/more.py")


@pytest.mark.parametrize(
    "entry", ['"torch.cuda" = "Be portable"', 'torch.cuda = "Be portable"', '"torch.cuda".msg = """Be\nportable"""']
)
def test_the_setting_and_the_cache(entry):
    write({"a.py": "import torch\ntorch.cuda.synchronize()\n"})
    assert found() == []
    write({"pyproject.toml": f"[tool.torchlint.banned-api]\n{entry}"})
    assert [finding["message"] for finding in findings()] == ["`torch.cuda` is banned: Be portable"]
    assert 'banned-api = {"torch.cuda" = "Be portable"}' in torchlint("--show-settings").out


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ('["apex"]', "expected a table such as"),
        ("{apex = true}", "expected a message for `apex`, not True"),
        ('{"torch.cuda.*" = "No"}', "expected a name such as"),
    ],
)
def test_a_bad_setting(value, error):
    write({"torchlint.toml": f"banned-api = {value}"})
    done = torchlint()
    assert (done.status, f"`banned-api`: {error}" in done.err) == (2, True)
