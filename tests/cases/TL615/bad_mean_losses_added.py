"""The step is four times that of one large batch."""
import torch
import torch.nn.functional as F
from torch import nn

def train(model, optimizer, batches, every):
    for index, (x, y) in enumerate(batches):
        loss = F.l1_loss(model(x), y)
        loss.backward()  # expect: TL615
        if (index + 1) % every == 0:
            optimizer.step()
            optimizer.zero_grad()
# --- witness ---
def trained(size, every):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    batches = [(torch.ones(size, 1), torch.ones(size, 1))] * every
    train(model, torch.optim.SGD(model.parameters(), lr=1.0), batches, every)
    return model.weight.item()
assert trained(1, 4) == trained(4, 1), "four batches of one are not one batch of four"
