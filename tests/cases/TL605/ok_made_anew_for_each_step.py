"""Each iteration asks for a new generator."""
import torch
from torch import nn

def train(model, optimizer, batches):
    for x in batches:
        optimizer.zero_grad()
        model(x).sum().backward()
        params = model.parameters()
        nn.utils.clip_grad_norm_(params, 1.0)
        optimizer.step()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
train(model, optimizer, [torch.tensor([50.0])] * 3)
assert abs(model.weight.item() + 3.0) < 1e-3
