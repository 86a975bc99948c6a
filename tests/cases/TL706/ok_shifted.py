import torch
def f(x):
    top = x.max()
    return top + torch.log(torch.exp(x - top).sum(dim=0))
# --- witness ---
assert f(torch.tensor([100.0])) == 100
