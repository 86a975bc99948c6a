import torch
def f(x: torch.Tensor):
    return x.exp() - 1  # expect: TL706
# --- witness ---
assert f(torch.tensor(1e-8)) > 0
