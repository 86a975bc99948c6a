"""Write the table of a tensor's public attributes and methods, from the installed torch."""

import textwrap
from pathlib import Path

import torch

TABLE = Path(__file__).parent.parent / "lint/torchlint/knowledge/tensor_attributes.txt"

if __name__ == "__main__":
    public = sorted(name for name in dir(torch.Tensor) if name[0] != "_")
    TABLE.write_text(textwrap.fill(" ".join(public), 120) + "\n", encoding="utf-8")
