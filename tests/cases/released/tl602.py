"""Each entry of the history list keeps its own graph alive."""
import torch
from torch import nn

def train(model, optimizer, batches):
    history = []
    for x in batches:
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        history.append(loss)
    return history
# --- witness ---
torch.manual_seed(0)
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
history = train(model, optimizer, [torch.ones(1)] * 3)
assert all(getattr(entry, "grad_fn", None) is None for entry in history), "history holds the graph"
