"""The clamped copy is thrown away and the logarithm still sees zeros."""
import torch

def safe_log(probs):
    torch.clamp(probs, min=1e-6)
    return torch.log(probs)
# --- witness ---
assert safe_log(torch.tensor([0.0, 1.0])).isfinite().all(), "values were not clamped"
