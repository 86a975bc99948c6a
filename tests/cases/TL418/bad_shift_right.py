"""Each row is filled with its first token."""
import torch

def shift(tokens: torch.Tensor):
    tokens[:, 1:] = tokens[:, :-1]  # expect: TL418
    return tokens
# --- witness ---
assert shift(torch.arange(8).view(2, 4))[0].tolist() == [0, 0, 1, 2]
