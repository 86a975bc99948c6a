import torch
from torch import dist

def gap(first, second):
    return dist(first, second, p=1).item()
# --- witness ---
assert gap(torch.ones(2), torch.zeros(2)) == 2
