"""Another file scripts this model, and TorchScript has no `get_default_dtype`."""
# rewritten: yes
import torch
from torch import nn

class Ramp(nn.Module):
    def forward(self, x):
        return x + torch.range(0, x.size(0) - 1, device=x.device)
# --- witness ---
assert torch.jit.script(Ramp())(torch.zeros(3)).tolist() == [0, 1, 2]
