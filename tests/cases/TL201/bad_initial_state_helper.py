"""The helper has no tensor in sight, and the only layer has no `weight`."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 3)

    def initial_state(self):
        return torch.zeros(1, 3).pin_memory().cuda(non_blocking=True)  # expect: TL201

    def forward(self, x):
        return self.gru(x, self.initial_state())[0]
# --- witness ---
torch.Tensor.pin_memory = lambda self: self  # It needs an accelerator.
Net().to("meta")(torch.ones(2, 3, device="meta"))
