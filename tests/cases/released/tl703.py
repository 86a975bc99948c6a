import torch
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

def run(x):
    return checkpoint(torch.sin, x)
# --- witness ---
import warnings
warnings.simplefilter("error")
torch.set_warn_always(True)
x = torch.zeros(1, requires_grad=True)
run(x).backward()
assert x.grad == 1
