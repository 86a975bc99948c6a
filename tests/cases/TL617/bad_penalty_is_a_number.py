"""The penalty has no gradient."""
import torch
import torch.nn.functional as F
from torch import nn

def backpropagate(model, x, y):
    output = model(x)
    loss = F.mse_loss(output, y)
    loss = loss + 0.5 * output.sum().item()  # expect: TL617
    loss.backward()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.ones_(model.weight)
backpropagate(model, torch.ones(1), torch.ones(1))
assert model.weight.grad.item() == 0.5, "the penalty did nothing"
