import torch
from torch.cpu.amp import autocast  # expect: TL702

def square(a, fast):
    with autocast(fast):
        return a @ a
# --- witness ---
import warnings
warnings.simplefilter("error")
torch.set_warn_always(True)
assert square(torch.eye(2), True).dtype == torch.bfloat16
assert square(torch.eye(2), False).dtype == torch.float32
