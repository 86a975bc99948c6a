"""A trace of the plain function would unroll the loop for the example's length."""
import torch
from torch import nn

def total(x):
    result = torch.zeros_like(x[0])
    for row in range(x.size(0)):
        result = result + x[row]
    return result

total = torch.jit.script(obj=total)  # expect: TL101

class Pool(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = total

    def forward(self, x):
        return self.pool(x)
# --- witness ---
import pickle
pickle.loads(pickle.dumps(Pool()))
assert torch.jit.trace(Pool(), torch.ones(2, 1))(torch.ones(5, 1)) == 5
