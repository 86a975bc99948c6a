"""A scripted helper keeps its control flow in a trace."""
import torch
from torch import nn

@torch.jit.script_if_tracing
def flip(x):
    return x if bool(x.sum() > 0) else -x

class Net(nn.Module):
    def forward(self, x):
        return flip(x)

def capture(example):
    return torch.jit.trace(Net(), example)
# --- witness ---
other = torch.tensor([-3.0, 1.0, -2.0])
assert torch.allclose(capture(torch.ones(3))(other), Net()(other))
