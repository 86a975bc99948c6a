"""Projects that grow in one direction each. Each function gives the files of a project of some size."""

from functools import partial

_IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


def _module(name: str, base: str = "nn.Module") -> str:
    return f"""
class {name}({base}):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(width, width) for _ in range(2)])

    def shift(self, x):
        return x + torch.arange(x.size(1))

    def forward(self, x, mask=None):
        if mask is None:
            mask = torch.ones(x.shape).to(x.device)
        for layer in self.layers:
            x = F.dropout(layer(x), 0.1, training=self.training)
        return self.shift(x) * mask
"""


def files(size: int) -> dict[str, str]:
    return {f"model_{number}.py": _IMPORTS + _module("Net") for number in range(size)}


def file_length(size: int) -> dict[str, str]:
    return {"model.py": _IMPORTS + "".join(_module(f"Net{number}") for number in range(size))}


_BRANCH = """
        mask{0} = torch.ones(x.size(1))
        if x.size(0) > {0}:
            x = x * mask{0}
        x = F.relu(x) + torch.zeros(3).to(x.device)"""
_EARLY_RETURN = """
        if x.size(0) == {0}:
            return x + torch.ones(3)"""
_LOOP = """
        for step in range({0}):
            x = x + torch.zeros(step)"""


def function_length(step: str, size: int) -> dict[str, str]:
    body = "".join(step.format(number) for number in range(size))
    return {"model.py": f"{_IMPORTS}class Net(nn.Module):\n    def forward(self, x):{body}\n        return x\n"}


def inheritance_in_a_file(size: int) -> dict[str, str]:
    heirs = (_module(f"Net{number + 1}", f"Net{number}") for number in range(size))
    return {"model.py": _IMPORTS + _module("Net0") + "".join(heirs)}


def inheritance_across_files(size: int) -> dict[str, str]:
    heirs = {
        f"model_{number + 1}.py": f"{_IMPORTS}from model_{number} import Net as Base\n{_module('Net', 'Base')}"
        for number in range(size)
    }
    return {"model_0.py": _IMPORTS + _module("Net"), **heirs}


SHAPES = {
    "files": (files, 200),
    "file length": (file_length, 200),
    "function length, branches": (partial(function_length, _BRANCH), 200),
    "function length, early returns": (partial(function_length, _EARLY_RETURN), 200),
    "function length, loops": (partial(function_length, _LOOP), 200),
    "depth of inheritance, one file": (inheritance_in_a_file, 30),
    "depth of inheritance, a file each": (inheritance_across_files, 30),
}
"""Each with its smaller size."""
