"""The optimizer is told of the head."""
import torch
from torch import nn

def tune(batches):
    model = nn.Sequential(nn.Linear(2, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model.head = nn.Linear(2, 1)
    optimizer.add_param_group({"params": model.head.parameters()})
    before = model.head.bias.item()
    for x in batches:
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
    return model.head.bias.item() - before
# --- witness ---
assert tune([torch.ones(2)]) != 0, "the head was not trained"
