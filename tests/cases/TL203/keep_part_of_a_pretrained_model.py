"""A module that takes a `config` may be loaded by `from_pretrained`, which would empty a new buffer."""
# rewritten: yes
import torch
from torch import nn

class Ramp(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.project = nn.Linear(4, config["width"])
        self.ramp = torch.linspace(0, 1, config["width"])

    def forward(self, x):
        return self.project(x) * self.ramp
# --- witness ---
model, x = Ramp({"width": 3}), torch.ones(2, 4)
for name, buffer in model.named_buffers():
    setattr(model, name, torch.full_like(buffer, float("nan")))
assert torch.equal(model(x), model.project(x) * torch.linspace(0, 1, 3))
