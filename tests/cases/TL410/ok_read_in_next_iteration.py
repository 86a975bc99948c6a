"""The state is read when the loop comes round."""
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(4, 4)

    def forward(self, x):
        state, outputs = torch.zeros_like(x), []
        for _ in range(3):
            outputs.append(state + x)
            state = self.proj(state)
        return sum(outputs)
# --- witness ---
Net()(torch.rand(2, 4)).sum().backward()
