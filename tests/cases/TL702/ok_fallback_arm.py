import torch
def scaler():
    if hasattr(torch.amp, "GradScaler"):
        return torch.amp.GradScaler("cpu")
    return torch.cpu.amp.GradScaler()
# --- witness ---
import warnings
warnings.simplefilter("error")
torch.set_warn_always(True)
assert scaler().is_enabled()
