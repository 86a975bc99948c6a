import torch
def f(labels):
    return torch.log(1 + torch.bincount(labels).float())
# --- witness ---
assert torch.allclose(f(torch.tensor([1, 1])), torch.tensor([0.0, 2.0]).log1p())
