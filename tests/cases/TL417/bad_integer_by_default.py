import torch

def temperature(start=1):
    return torch.tensor(start, requires_grad=True)  # expect: TL417
# --- witness ---
assert temperature().requires_grad
