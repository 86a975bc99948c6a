"""Write the table of what a star import of torch's modules gives, from the installed torch."""

import importlib
import textwrap
from pathlib import Path

TABLE = Path(__file__).parent.parent / "lint/torchlint/knowledge/star_exports.txt"
MODULES = """
    torch torch.amp torch.autograd torch.cuda torch.cuda.amp torch.distributed torch.jit torch.linalg torch.nn
    torch.nn.functional torch.nn.init torch.nn.modules torch.nn.parameter torch.nn.utils torch.nn.utils.rnn torch.optim
    torch.optim.lr_scheduler torch.utils.checkpoint torch.utils.data
"""


def exported(name: str) -> list[str]:
    module = importlib.import_module(name)
    return sorted(set(getattr(module, "__all__", None) or (word for word in vars(module) if word[0] != "_")))


if __name__ == "__main__":
    blocks = (f"{name}\n{textwrap.fill(' '.join(exported(name)), 120)}" for name in MODULES.split())
    TABLE.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
