import torch
def table(a):
    return torch.ger(a, a)
# --- witness ---
# As if a release had removed it.
del torch.ger
assert table(torch.ones(2)).shape == (2, 2)
