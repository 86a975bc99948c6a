"""`+=` stores it as `append` does."""
import torch
from torch import nn

@torch.jit.script  # expect: TL101
def normalise(x):
    return x.softmax(-1)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = []
        self.steps += [normalise]
# --- witness ---
import copy
copy.deepcopy(Net())
