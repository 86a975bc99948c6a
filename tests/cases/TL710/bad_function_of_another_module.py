import torch

def spread(raw):
    return torch.softplus(raw) + 0.1  # expect: TL710
# --- witness ---
assert spread(torch.zeros(2)).min() > 0.7
