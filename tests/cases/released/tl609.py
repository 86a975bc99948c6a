"""The helper switches the mode and does not restore it."""
import torch
from torch import nn

@torch.no_grad()
def evaluate(network, x):
    network.eval()
    score = network(x)
    return score

def fit(model, optimizer, x):
    for epoch in range(2):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        evaluate(model, x)
# --- witness ---
modes = []
model = nn.Sequential(nn.Linear(1, 1), nn.Dropout())
model.register_forward_hook(lambda module, *_: modes.append(module.training) if torch.is_grad_enabled() else None)
fit(model, torch.optim.SGD(model.parameters()), torch.ones(1))
assert modes == [True, True], "it trained in evaluation mode"
