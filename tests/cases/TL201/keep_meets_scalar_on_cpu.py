"""A timestep of zero dimensions may stay on the CPU, so it says nothing about the model's device."""
# rewritten: yes
import torch
from torch import nn

class Scale(nn.Module):
    def forward(self, x: torch.Tensor, step: torch.Tensor):
        steps = torch.ones(x.size(0)).cuda() * step
        return x * steps[:, None]

def denoise(model, x):
    for step in torch.linspace(1, 0, 3):
        x = model(x, step)
    return x
# --- witness ---
torch.Tensor.cuda = lambda self, *args, **kwargs: self.to("meta")
assert denoise(Scale(), torch.ones(2, 3, device="meta")).is_meta
