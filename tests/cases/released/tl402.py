"""Naming the eval method without calling it leaves dropout switched on."""
import torch
from torch import nn

def predict(model, x):
    model.eval
    with torch.no_grad():
        return model(x)
# --- witness ---
torch.manual_seed(0)
x = torch.ones(256)
assert torch.equal(predict(nn.Dropout(0.5), x), x), "still in training mode"
