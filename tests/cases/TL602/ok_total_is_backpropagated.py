"""The total needs its graph for a second backward pass."""
import torch
from torch import nn

def accumulate(model, batches):
    total = 0
    for x in batches:
        loss = model(x).sum()
        loss.backward(retain_graph=True)
        total = total + loss
    total.backward()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
accumulate(model, [torch.ones(1)] * 2)
assert model.weight.grad.item() == 4
