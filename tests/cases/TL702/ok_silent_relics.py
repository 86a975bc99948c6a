import torch
def gate(x):
    return torch.nn.functional.sigmoid(torch.autograd.Variable(x))
# --- witness ---
import warnings
warnings.simplefilter("error")
torch.set_warn_always(True)
assert gate(torch.zeros(1)) == 0.5
