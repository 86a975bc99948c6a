"""The gradients are clipped after the optimizer has already used them."""
import torch
from torch import nn

def train_step(model, optimizer, x):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
# --- witness ---
torch.manual_seed(0)
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
train_step(model, optimizer, torch.tensor([50.0]))
assert abs(model.weight.item() + 1.0) < 1e-3, "update was not clipped"
