"""The names under which torch offers the same thing."""

import re
from functools import cache
from importlib import resources

_HOMES = [
    (re.compile(pattern), home)
    for pattern, home in {
        r"torch\.nn\.modules\.(?:[a-z_]+\.)?(?=_?[A-Z])": "torch.nn.",
        r"torch\.nn\.parameter\.": "torch.nn.",
        r"torch\.nn\.parallel\.(?:data_parallel\.)?(?=DataParallel)": "torch.nn.",
        r"torch\.nn\.parallel\.distributed\.": "torch.nn.parallel.",
        r"torch\.distributed\.fsdp\.fully_sharded_data_parallel\.": "torch.distributed.fsdp.",
        r"torch\.distributed\.distributed_c10d\.(?!_)": "torch.distributed.",
        r"torch\.nn\.utils\.clip_grad\.": "torch.nn.utils.",
        r"torch\.functional\.F\b": "torch.nn.functional",
        r"torch\.functional\.": "torch.",
        r"torch\._?tensor\.(?=Tensor)": "torch.",
        r"torch\.autograd\.(?:function|variable)\.": "torch.autograd.",
        r"torch\.autograd\.(?:grad_mode\.)?(?=no_grad|enable_grad|set_grad_enabled|inference_mode)": "torch.",
        r"torch\.jit\._(?:script|trace)\.": "torch.jit.",
        r"torch\.optim\.(?!lr_scheduler|swa_utils)[a-z_]+\.(?=[A-Z])": "torch.optim.",
        r"torch\.utils\.data\.(?:dataloader|dataset|distributed|sampler)\.": "torch.utils.data.",
    }.items()
]


@cache
def canonical(name: str) -> str:
    """The usual spelling of a qualified name: `torch.nn.Linear` for `torch.nn.modules.linear.Linear`."""
    if not name.startswith("torch."):
        return name
    if name.startswith("torch.torch."):
        return canonical(name.removeprefix("torch."))
    for pattern, home in _HOMES:
        if spelled := pattern.match(name):
            return home + name[spelled.end() :]
    return name


@cache
def star_exports() -> dict[str, frozenset[str]]:
    """What `from module import *` gives, for torch's modules. `scripts/star_exports.py` writes the table."""
    table = resources.files(__package__).joinpath("star_exports.txt").read_text(encoding="utf-8")
    rows = (block.split() for block in table.split("\n\n"))
    return {module: frozenset(names) for module, *names in rows}
