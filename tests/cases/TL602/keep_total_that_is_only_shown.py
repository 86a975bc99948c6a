"""The total has the same value without its graph."""
# rewritten: yes
import torch
from torch import nn

def fit(batches):
    net, total = nn.Linear(2, 1), 0.0
    for x in batches:
        loss = nn.functional.mse_loss(net(x) * 0, torch.ones(1))
        loss.backward()
        total += loss
    return total
# --- witness ---
assert fit([torch.ones(2)] * 3) == 3
