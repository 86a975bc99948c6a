import torch

def fakes(count, generator=None):
    return generator(torch.randn(count, 2))
# --- witness ---
assert fakes(3, torch.nn.Linear(2, 4)).shape == (3, 4)
