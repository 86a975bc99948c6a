"""The step is 65,536 times too long."""
import torch
from torch import nn

def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    scaler = torch.amp.GradScaler("cpu")
    for x in batches:
        optimizer.zero_grad()
        scaler.scale(model(x).sum()).backward()
        optimizer.step()  # expect: TL614
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
train(model, [torch.ones(1)] * 2)
assert model.weight.item() == -2
