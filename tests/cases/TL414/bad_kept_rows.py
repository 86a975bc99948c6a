"""One match drops the axis of rows."""
import torch

def confident(boxes, scores):
    kept = torch.nonzero(scores > 0.5).squeeze()  # expect: TL414
    return boxes[kept]
# --- witness ---
assert confident(torch.ones(2, 4), torch.tensor([0.0, 1.0])).shape == (1, 4)
assert confident(torch.ones(2, 4), torch.ones(2)).shape == (2, 4)
