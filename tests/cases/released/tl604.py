"""The norm is clipped while still scaled, and unscaling then shrinks the update to almost nothing."""
import torch
from torch import nn

def train_step(model, optimizer, scaler, x):
    optimizer.zero_grad()
    scaler.scale(model(x).sum()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
# --- witness ---
torch.manual_seed(0)
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
train_step(model, optimizer, torch.amp.GradScaler("cpu"), torch.tensor([5.0]))
assert abs(model.weight.item() + 1.0) < 1e-3, "update all but vanished"
