"""`index_select` takes a single position as a vector."""
import torch

def confident(boxes, scores):
    kept = torch.nonzero(scores > 0.5).squeeze()
    return boxes.index_select(0, kept)
# --- witness ---
assert confident(torch.ones(2, 4), torch.tensor([0.0, 1.0])).shape == (1, 4)
