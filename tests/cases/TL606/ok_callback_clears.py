"""The optimizer is handed to code that this file does not have."""
import torch
from torch import nn

def train(model, batches, after_step):
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    for x in batches:
        model(x).sum().backward()
        optimizer.step()
        after_step(optimizer)
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
train(model, [torch.ones(1)] * 3, torch.optim.SGD.zero_grad)
assert model.weight.item() == -3, "the gradients added up"
