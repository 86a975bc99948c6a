"""The loss is on the CPU, but still requires a gradient."""
import torch
from torch import nn

def step(model, x):
    loss = model(x).square().mean()
    loss.backward()
    return loss.cpu().numpy()  # expect: TL206
# --- witness ---
assert step(nn.Linear(3, 1), torch.ones(2, 3)) >= 0
