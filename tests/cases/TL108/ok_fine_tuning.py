"""Only the weights are taken, and the epochs start over."""
import torch
from torch import nn

def train(path, epochs, resume):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.5)
    first = 0
    if resume:
        saved = torch.load(path, weights_only=True)
        model.load_state_dict(saved["model"])
        print(saved["epoch"])
    for epoch in range(first, epochs):
        optimizer.zero_grad()
        model(torch.ones(1)).sum().backward()
        optimizer.step()
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, path)
    return model.weight.item()
# --- witness ---
train("run.pt", 1, resume=False)
assert train("run.pt", 1, resume=True) == -2
