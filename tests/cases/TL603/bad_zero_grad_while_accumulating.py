"""Two batches are accumulated and then thrown away."""
import torch
from torch import nn

def train(model, optimizer, batches):
    for count, x in enumerate(batches, 1):
        model(x).sum().backward()
        if count % 2 == 0:
            optimizer.zero_grad()  # expect: TL603
            optimizer.step()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
train(model, optimizer, [torch.ones(1)] * 4)
assert model.weight.item() == -4, "nothing was learned"
