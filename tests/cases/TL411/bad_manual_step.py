"""A hand-written update runs with gradients on."""
import torch
from torch import nn

model = nn.Linear(4, 1)
model(torch.ones(4)).backward()
before = model.bias.item()
for weight in model.parameters():
    weight -= 0.5 * weight.grad  # expect: TL411
# --- witness ---
assert abs(model.bias.item() - (before - 0.5)) < 1e-6
