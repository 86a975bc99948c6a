"""The gradients are cleared just before they are needed."""
import torch
from torch import nn

def train_step(model, optimizer, x):
    model(x).sum().backward()
    optimizer.zero_grad()  # expect: TL603
    optimizer.step()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
train_step(model, optimizer, torch.ones(1))
assert model.weight.item() == -1, "nothing was learned"
