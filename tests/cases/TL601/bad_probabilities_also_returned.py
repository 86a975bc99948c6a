"""The caller wants probabilities, but the loss does not."""
import torch
import torch.nn.functional as F
from torch import nn

def step(model, x, labels):
    probabilities = F.softmax(model(x), dim=1)
    return F.nll_loss(probabilities, labels), probabilities  # expect: TL601
# --- witness ---
loss, probabilities = step(nn.Identity(), torch.tensor([[30.0, 0.0]]), torch.tensor([0]))
assert loss.abs() < 1e-3, "a perfect prediction has a loss"
assert torch.allclose(probabilities.sum(), torch.tensor(1.0))
