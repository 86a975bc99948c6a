"""device=x.device is right in eager mode, but the trace records the device that it saw."""
import torch
from torch import nn

class Shift(nn.Module):
    def forward(self, x):
        return x + torch.ones(3, device=x.device)

def export():
    return torch.jit.trace(Shift(), torch.ones(3))
# --- witness ---
assert export()(torch.ones(3, device="meta")).is_meta
assert export()(torch.ones(3)).tolist() == [2.0, 2.0, 2.0]
