"""The number only sets the size of the loss."""
import torch
import torch.nn.functional as F
from torch import nn

def backpropagate(model, x, y):
    output = model(x)
    loss = F.mse_loss(output, y)
    loss = loss / (loss.item() + 1)
    loss.backward()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.ones_(model.weight)
backpropagate(model, torch.ones(1), torch.zeros(1))
assert model.weight.grad.item() == 1
