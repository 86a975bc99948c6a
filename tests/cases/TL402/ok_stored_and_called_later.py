"""The function is kept so that it can be called later."""
import torch

def recording(check=None):
    check = check or torch.is_grad_enabled
    return check()
# --- witness ---
with torch.no_grad():
    assert not recording()
