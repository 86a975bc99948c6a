import torch

def coin(count):
    return torch.randn(count) > 0

def sparse_noise(count, least):
    noise = torch.randn(count)
    return noise * (noise > least)
# --- witness ---
assert 0.4 < coin(9999).float().mean() < 0.6 and sparse_noise(9, 0.5).min() >= 0
