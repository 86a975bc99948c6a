"""The settings have a field of that name."""
import torch

class Settings:
    require_grad = False

def make():
    settings = Settings()
    settings.require_grad = True
    return torch.ones(1, requires_grad=settings.require_grad)
# --- witness ---
assert make().requires_grad
