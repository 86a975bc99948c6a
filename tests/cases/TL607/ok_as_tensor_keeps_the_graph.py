"""Neither constructor copies a single tensor."""
import torch
import torch.nn.functional as F
from torch import nn

def accumulate(model, batches):
    for x in batches:
        torch.Tensor(torch.as_tensor(F.mse_loss(model(x), x))).backward()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
accumulate(model, [torch.ones(1)] * 2)
assert model.weight.grad is not None, "no gradient reached the model"
