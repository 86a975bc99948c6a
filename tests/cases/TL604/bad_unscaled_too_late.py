"""The gradients are unscaled only after the clip."""
import torch
from torch import nn

def train_step(model, optimizer, scaler, x):
    scaler.scale(model(x).sum()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # expect: TL604
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
train_step(model, optimizer, torch.amp.GradScaler("cpu"), torch.tensor([5.0]))
assert abs(model.weight.item() + 1.0) < 1e-3, "update all but vanished"
