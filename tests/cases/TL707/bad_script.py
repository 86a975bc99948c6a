import torch
def compiled(f):
    return torch.jit.script(f)  # expect: TL707
# --- witness ---
import warnings
warnings.simplefilter("error")
torch.set_warn_always(True)
assert callable(compiled(torch.nn.ReLU()))
