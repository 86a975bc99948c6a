"""In TorchScript, `is_autocast_enabled` takes no device."""
# rewritten: no
import torch

@torch.jit.script
def widen(x):
    if torch.is_autocast_cpu_enabled():
        return x.float()
    return x
# --- witness ---
assert widen(torch.ones(2)).shape == (2,)
