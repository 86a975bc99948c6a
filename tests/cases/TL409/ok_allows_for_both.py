"""The test accepts a string and a device."""
import torch

def on_host(device: torch.device):
    return device in ("cpu", torch.device("cpu"))
# --- witness ---
assert on_host("cpu") and on_host(torch.device("cpu"))
