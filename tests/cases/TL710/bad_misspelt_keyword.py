import torch

def centred(x: torch.Tensor):
    return x - torch.mean(x, dim=1, keep_dim=True)  # expect: TL710
# --- witness ---
assert centred(torch.ones(2, 3)).abs().sum() == 0
