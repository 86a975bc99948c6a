"""`script_if_tracing` under a second name can't be pickled either, so it goes on the definition."""
import torch
from torch import nn

def _rescale(x):
    if x.abs().max() > 1:
        return x / x.abs().max()
    return x

rescale = torch.jit.script(_rescale)  # expect: TL101

class Limiter(nn.Module):
    def __init__(self):
        super().__init__()
        self.act = rescale

    def forward(self, x):
        return self.act(x)
# --- witness ---
import pickle
pickle.loads(pickle.dumps(Limiter()))
assert torch.jit.trace(Limiter(), torch.tensor([0.5]))(torch.tensor([4.0])) == 1
assert torch.jit.script(Limiter())(torch.tensor([4.0])) == 1
