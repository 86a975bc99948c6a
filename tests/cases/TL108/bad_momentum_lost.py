"""A run that was interrupted ends elsewhere than one that was not."""
import torch
from torch import nn

def train(path, epochs, resume):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0, momentum=0.5)
    first = 0
    if resume:
        saved = torch.load(path, weights_only=True)  # expect: TL108
        model.load_state_dict(saved["model"])
        first = saved["epoch"] + 1
    for epoch in range(first, epochs):
        optimizer.zero_grad()
        model(torch.ones(1)).sum().backward()
        optimizer.step()
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, path)
    return model.weight.item()
# --- witness ---
train("run.pt", 1, resume=False)
assert train("run.pt", 2, resume=True) == train("whole.pt", 2, resume=False), "the momentum was lost"
