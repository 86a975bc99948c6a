import torch

def dropped(x, rate):
    return torch.randn_like(x) < rate  # expect: TL420
# --- witness ---
assert dropped(torch.ones(9999), 0.1).float().mean() < 0.2
