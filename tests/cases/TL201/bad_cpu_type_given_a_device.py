"""A legacy constructor takes no device but the CPU."""
import torch

def pinball(error, quantiles):
    levels = torch.Tensor(quantiles, device=error.device)  # expect: TL201
    return torch.max(levels * error, (levels - 1) * error)
# --- witness ---
for device in ("cpu", "meta"):
    assert pinball(torch.ones(2, device=device), [0.1, 0.9]).device.type == device
