"""A tensor's device equals no string."""
import torch

def on_host(x: torch.Tensor):
    return x.device == "cpu"  # expect: TL409
# --- witness ---
assert on_host(torch.ones(1)) and not on_host(torch.ones(1, device="meta"))
