# rewritten: no
import torch
def steps(end):
    return torch.range(0, end)
# --- witness ---
assert steps(2.5).tolist() == [0, 1, 2]
