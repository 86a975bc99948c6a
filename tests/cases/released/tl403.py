"""An autocast object that is never entered leaves the model in full precision."""
import torch
from torch import nn

def fast_forward(model, x):
    torch.autocast("cpu", dtype=torch.bfloat16)
    return model(x)
# --- witness ---
torch.manual_seed(0)
assert fast_forward(nn.Linear(2, 2), torch.ones(1, 2)).dtype == torch.bfloat16, "ran in full precision"
