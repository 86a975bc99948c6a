import libcst as cst
import pytest

from tests.linting import model_of
from torchlint.knowledge.aliases import star_exports


def last_callee(code, path=None):
    model = model_of(code, path)
    return model.names.qualified(list(model.tree.walk(model.tree.module, cst.Call))[-1].func)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import torch as t\nt.zeros()", "torch.zeros"),
        ("import torch.nn.functional\ntorch.nn.functional.relu()", "torch.nn.functional.relu"),
        ("from torch import zeros as z\nz()", "torch.zeros"),
        ("import torch\nmake = torch.zeros\nagain = make\nagain()", "torch.zeros"),
        ("from torch.nn.modules.linear import Linear\nLinear()", "torch.nn.Linear"),
        ("from torch import *\nzeros()", "torch.zeros"),
        ("from torch import *\nfrom torch.nn import *\nfrom typing import *\nLinear()", "torch.nn.Linear"),
        ("from torch import *\nlen()", "builtins.len"),
        ("from torch import *\nfrom numpy import *\nzeros()", None),
        ("try:\n    import torch\nexcept ImportError:\n    torch = None\ntorch.ones()", "torch.ones"),
        ("try:\n    from apex import Norm\nexcept ImportError:\n    from torch.nn import Norm\nNorm()", None),
        ("import torch\ndef f(torch):\n    torch.ones()", None),
        ("import torch\nimport numpy as torch\ntorch.ones()", "numpy.ones"),
        ("import numpy as xp\ndef f():\n    xp.ones()\nimport torch as xp", None),
        ("import numpy as xp\nimport torch as xp\ndef f():\n    xp.ones()", "torch.ones"),
        ("import os\ndef load():\n    global torch\n    import torch\ndef f():\n    torch.ones()", "torch.ones"),
        ("import torch\nclass A:\n    torch = 1\n    def f(self):\n        torch.ones()", "torch.ones"),
        ("import torch\n[torch.ones() for torch in others]", None),
        ("import torch\n[each for torch in torch.ones()]", "torch.ones"),
        ("from . import torch\ntorch.ones()", None),
        ("import os\na = b\nb = a\nb()", None),
    ],
)
def test_within_a_file(code, expected):
    assert last_callee(code) == expected


@pytest.mark.parametrize(
    "code",
    [
        "from ..compat import F\nF.relu()",
        "from ..compat import *\nF.relu()",
        "from .. import compat\ncompat.F.relu()",
        "from .. import F\nF.relu()",
        "import acme.compat\nacme.compat.F.relu()",
        "from acme import *\nF.relu()",
    ],
)
def test_through_the_projects_other_files(tmp_path, code):
    files = {"acme/__init__.py": "from .compat import *", "acme/compat.py": "import torch.nn.functional as F"}
    write(tmp_path, {**files, "acme/models/__init__.py": ""})
    assert last_callee(code, tmp_path / "acme/models/net.py") == "torch.nn.functional.relu"


def test_an_imported_flag_is_the_other_files_variable(tmp_path):
    write(tmp_path, {"config.py": "FAST = True"})
    assert last_callee("from config import FAST\nFAST()", tmp_path / "net.py") == f"{tmp_path / 'config.py'}::FAST"


def test_import_cycle_is_unknown(tmp_path):
    write(tmp_path, {"a.py": "from b import x", "b.py": "from a import x"})
    assert last_callee("from a import x\nx()", tmp_path / "net.py") is None


def test_a_package_that_gathers_hundreds_of_modules_is_not_read(tmp_path):
    (tmp_path / "zoo.py").write_text("".join(f"from m{number} import *\n" for number in range(300)))
    for number in range(300):
        (tmp_path / f"m{number}.py").write_text("def range(): ...\ndef build(): ...\n")
    assert last_callee("from zoo import *\nrange(3)", tmp_path / "net.py") == "builtins.range"
    assert last_callee("from zoo import build\nbuild()", tmp_path / "net.py") is None


def test_star_exports_match_torch():
    scope = {}
    exec("from torch.nn import *", scope)
    assert {name for name in scope if name[0].isupper()} <= star_exports()["torch.nn"]


def test_imports_resolve_from_a_folder_that_nothing_marks_as_a_project(tmp_path):
    for name in ("common/layers.py", "models/net.py", "copy.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("def build(): pass\n")
    model = model_of("import copy\nfrom common.layers import build\nbuild(copy.copy(1))", tmp_path / "models/net.py")
    names = [model.names.qualified(call.func) for call in model.tree.nodes(cst.Call)]
    assert names == [f"{tmp_path / 'common/layers.py'}::build", "copy.copy"]


@pytest.mark.skipif(not hasattr(cst, "LazyImport"), reason="this libcst can't read `lazy import`")
@pytest.mark.parametrize("code", ["lazy import torch as t\nt.load(f)", "lazy from torch import load\nload(f)"])
def test_a_lazy_import_binds_as_any_other(code):
    model = model_of(code)
    assert model.names.qualified(model.tree.nodes(cst.Call)[0].func) == "torch.load"
