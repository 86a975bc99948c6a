"""The type alone would lose the index."""
import torch

def is_first(name):
    device = torch.device(name)
    return device == "cuda:0"
# --- witness ---
assert is_first("cuda:0") and not is_first("cuda:1")
