"""Training mode is asked for."""
import torch
from torch import nn

@torch.no_grad()
def score(model, held_out):
    model.train()
    total = 0.0
    for x in held_out:
        total += model(x).sum().item()
    return total

def fit(batches, held_out):
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x in batches:
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
    score(model, held_out)
    return model
# --- witness ---
model = fit([torch.randn(4, 2)], [torch.randn(4, 2)] * 3)
assert model[1].num_batches_tracked == 4
