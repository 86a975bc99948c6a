"""An import is reported once, a new one goes where it is harmless, and one that is left unused goes."""

import pytest

from scripts.no_project import NoProject
from tests.linting import fix, lint
from torchlint.config.options import LintOptions
from torchlint.engine import fixing
from torchlint.source.documents import Document

CODES = "TL002,TL701,TL702,TL704"
OLD_IMPORT = "from torch.cuda.amp import GradScaler"
NEW = 'torch.amp.GradScaler("cuda")'


def fixed(source):
    return fix(source, CODES, unsafe=False, target_torch=(2, 13))


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        (f"{OLD_IMPORT}\nGradScaler()\ndef f():\n    GradScaler()\n", [1]),
        (f"{OLD_IMPORT}  # noqa: TOR101\nGradScaler()\n", []),
        (f"{OLD_IMPORT}  # noqa: TL702\nGradScaler()  # noqa: TL702\n# torchlint: ignore[TL702]\nGradScaler()\n", []),
        (f"{OLD_IMPORT}  # noqa: TL702\nGradScaler()  # noqa: E501\n", []),
        (f"{OLD_IMPORT}\ndef f(scaler: GradScaler): ...\n", []),
        (f"{OLD_IMPORT}\nimport torch\ntorch.cuda.amp.GradScaler()\n", [1, 3]),
        ("import torch._six\ntorch._six.inf\ntorch.eig(a)\n", [1, 3]),
        ("from torch import meshgrid\nmeshgrid(a)\nmeshgrid(b)\n", [2, 3]),
    ],
)
def test_an_import_stands_for_its_uses(source, rows):
    assert [found.place.start.row for found in lint(source, CODES)] == rows


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{OLD_IMPORT}\nGradScaler()\ndef f():\n    GradScaler()\n", f"import torch\n{NEW}\ndef f():\n    {NEW}\n"),
        (f"{OLD_IMPORT}  # why\nGradScaler()\n", f"import torch\n# why\n{NEW}\n"),
        ("from torch.cuda import amp\namp.GradScaler()\namp.GradScaler()\n", f"import torch\n{NEW}\n{NEW}\n"),
        ("import functorch\nfunctorch.vmap(f)\n", "import torch\ntorch.func.vmap(f)\n"),
        ("from torch.nn.init import normal\nnormal(w)\n", "from torch.nn.init import normal_\nnormal_(w)\n"),
        ("from torch import cholesky\ncholesky(cholesky(a), True)\n", "import torch\n{0}({0}(a), upper=True)\n"),
        ("from torch import lu_solve as s\ns(s(b, f, p), f, p)\n", "import torch\n{1}(f, p, {1}(f, p, b))\n"),
        (
            f"{OLD_IMPORT}\nGradScaler()\nGradScaler()  # noqa: TL702\n",
            f"import torch\n{OLD_IMPORT}\n{NEW}\nGradScaler()  # noqa: TL702\n",
        ),
        (
            "from torch.cuda import amp\namp.GradScaler()  # noqa: TL702\namp.GradScaler()\n",
            f"import torch\nfrom torch.cuda import amp\namp.GradScaler()  # noqa: TL702\n{NEW}\n",
        ),
        (
            "from torch.cuda import amp\namp.other\namp.GradScaler()\n",
            f"import torch\nfrom torch.cuda import amp\namp.other\n{NEW}\n",
        ),
    ],
)
def test_a_fix_removes_the_import_that_it_leaves_unused(before, after):
    assert fixed(before) == after.format("torch.linalg.cholesky", "torch.linalg.lu_solve")


@pytest.mark.parametrize(
    ("start", "new_start"),
    [
        ("import os\nos.environ['A'] = '1'\n", "import os\nos.environ['A'] = '1'\nimport torch\n"),
        ("import torch as th\ndel th\n", "import torch\nimport torch as th\ndel th\n"),
        ("if fast:\n    import torch as th\n", "if fast:\n    import torch as th\nimport torch\n"),
    ],
)
def test_where_the_new_import_goes(start, new_start):
    after = fixed(f"{start}{OLD_IMPORT}\nGradScaler()\n")
    assert after.replace("'cuda'", '"cuda"') == f"{new_start}{NEW}\n"


def test_an_import_that_waits_for_a_function_goes_on_waiting():
    assert fixed(f"def f():\n    {OLD_IMPORT}\n    GradScaler()\n") == f"def f():\n    import torch\n    {NEW}\n"


@pytest.mark.parametrize(
    "source",
    [
        f"import torch\n{OLD_IMPORT}\ndel torch\nGradScaler()\n",
        f"{OLD_IMPORT}\ndef f():\n    GradScaler()\n    torch = 1\n",
        "from numpy import *\nfrom torch import _six\nmath.pi, _six.inf\n",
    ],
)
def test_no_fix_where_the_name_is_shadowed_or_deleted(source):
    assert lint(source, CODES)
    assert fixed(source) == source


@pytest.mark.parametrize(
    "first", ["%%python3\nimport os", "%%python3\nimport torch", "%%timeit\nimport torch as th", "!pip install torch"]
)
def test_in_a_notebook_it_goes_beside_the_kernels_own_import(first):
    notebook = Document.notebook({1: first, 2: OLD_IMPORT, 3: "GradScaler()"})
    options = LintOptions(frozenset({"TL702"}), target_torch=(2, 13))
    cells = fixing.fix(notebook, "a.ipynb", options, NoProject(), unsafe=False).document.cells
    assert [cell.text for cell in cells.values()] == [first, f"import torch\n{OLD_IMPORT}", NEW]
    cells = fixing.fix(notebook, "a.ipynb", options, NoProject(), unsafe=True).document.cells
    assert cells[2].text.strip() == "import torch"
