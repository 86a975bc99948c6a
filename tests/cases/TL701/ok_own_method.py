import torch
class System:
    def solve(self, b):
        return b / 2

x = System().solve(torch.ones(2))
# --- witness ---
assert x.sum() == 1
