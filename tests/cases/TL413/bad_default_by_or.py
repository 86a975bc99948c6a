"""Position 0 counts as no position."""
import torch

def pick(rows, position: torch.Tensor | None = None):
    position = position or torch.tensor([-1])  # expect: TL413
    return rows[position]
# --- witness ---
assert pick(torch.arange(3), torch.tensor([0])) == 0
assert pick(torch.arange(3)) == 2
