import torch
def f(x):
    return torch.log(1 + x)  # expect: TL706
# --- witness ---
assert f(torch.tensor(1e-8)) > 0
