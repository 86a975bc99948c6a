"""The public names and keywords that any release of torch has. `scripts/torch_names/` writes the table.

A *namespace* is one of torch's modules, or `Tensor` or `Module` for the members of those two classes. Each has a block
in the table, which is split into members only when it is asked for:

    torch.nn
    Identity Linear(bias,device,dtype,in_features,out_features)

A bare name may take any keyword. Square brackets in place of round ones mark a function of the C++ core, which has no
attributes. A namespace that has `*` computes some of its names, so it may have any.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torchlint.knowledge.tables import names

TABLE = Path(__file__).with_name("torch_names.txt")
ANY_NAME = "*"
TENSOR = "Tensor"
MODULE = "Module"

PLUG_IN_DEVICES = names(
    """ccl cncl dipu dml eccl fb gcu hccl hpu ipu lazy maia mccl mlu musa neuron npu ocl openreg privateuseone qaic rbln
    sdaa spyre supa tpu txda vacc xla xpu"""
)
"""The devices and communication libraries whose plug-ins add names to torch: `torch.npu`, `is_hccl_available`."""
VENDOR_NAMES = names("torch.distributed.ring_exchange")
"""What NVIDIA's own builds of torch add."""
LOAD_KEYWORDS = names("f map_location pickle_module weights_only mmap buffers encoding errors fix_imports")
"""Those of `torch.load` and of pickle's unpickler, to which it hands any keyword that isn't its own."""


class Member(NamedTuple):
    signature: str
    """What follows its name in the table."""

    @property
    def keywords(self) -> list[str] | None:
        """None if it may take any."""
        return self.signature[1:-1].replace(",", " ").split() if self.signature else None

    @property
    def is_native(self) -> bool:
        return self.signature.startswith("[")


@cache
def _blocks() -> dict[str, str]:
    return dict(block.partition("\n")[::2] for block in TABLE.read_text(encoding="utf-8").split("\n\n"))


def is_module(path: str) -> bool:
    """Whether some release lets `path` be imported."""
    return path.startswith("torch") and path in _blocks()


@cache
def members(namespace: str) -> Mapping[str, Member]:
    """Submodules too. Empty for what is no namespace."""
    words = _blocks().get(namespace, "").replace("(", "\t(").replace("[", "\t[").replace("\n", " ").split(" ")
    return {name: Member(signature) for name, _, signature in (word.partition("\t") for word in words if word)}
