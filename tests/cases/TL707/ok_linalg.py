import torch
def length(a):
    return torch.linalg.norm(a)
# --- witness ---
# As if a release had removed it.
del torch.norm
assert length(torch.ones(4)) == 2
