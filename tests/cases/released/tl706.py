import torch
def f(x: torch.Tensor):
    return x.exp() - 1
# --- witness ---
assert f(torch.tensor(1e-8)) > 0
