import torch
def f(x):
    return torch.log(torch.exp(x).sum(dim=0))  # expect: TL706
# --- witness ---
assert f(torch.tensor([100.0])) == 100
