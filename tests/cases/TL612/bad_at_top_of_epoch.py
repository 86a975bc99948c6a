"""The first epoch already has the second rate."""
import torch
from torch import nn

def rates(model, batches, epochs):
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    used = []
    for epoch in range(epochs):
        scheduler.step()  # expect: TL612
        for x in batches:
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
            used.append(optimizer.param_groups[0]["lr"])
    return used
# --- witness ---
assert rates(nn.Linear(1, 1), [torch.ones(1)], 2) == [1.0, 0.5], "the first rate is skipped"
