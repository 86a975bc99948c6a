"""The source is the original, and the target its clone."""
import torch

def shift(tokens: torch.Tensor):
    shifted = tokens.clone()
    shifted[:, 1:] = tokens[:, :-1]
    return shifted
# --- witness ---
assert shift(torch.arange(8).view(2, 4))[0].tolist() == [0, 0, 1, 2]
