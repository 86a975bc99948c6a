"""The rate never falls."""
import torch
from torch import nn

def last_rate(model, batches, epochs):
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs)  # expect: TL613
    for epoch in range(epochs):
        for x in batches:
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
    return optimizer.param_groups[0]["lr"]
# --- witness ---
assert last_rate(nn.Linear(1, 1), [torch.ones(1)] * 10, 2) < 1e-6, "the schedule does not end with the run"
