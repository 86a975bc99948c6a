"""Only the last operand of and is entered."""
import torch
from torch import nn

def predict(model, x):
    with torch.no_grad() and torch.autocast("cpu"):  # expect: TL403
        return model(x)
# --- witness ---
out = predict(nn.Linear(2, 2), torch.ones(1, 2))
assert out.dtype == torch.bfloat16 and not out.requires_grad
