"""The first validation switches dropout off for good."""
import torch
from torch import nn

def fit(model, optimizer, x):
    model.train()
    for epoch in range(2):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        model.eval()  # expect: TL609
        with torch.no_grad():
            model(x)
# --- witness ---
modes = []
model = nn.Sequential(nn.Linear(1, 1), nn.Dropout())
model.register_forward_hook(lambda module, *_: modes.append(module.training) if torch.is_grad_enabled() else None)
fit(model, torch.optim.SGD(model.parameters()), torch.ones(1))
assert modes == [True, True], "it trained in evaluation mode"
