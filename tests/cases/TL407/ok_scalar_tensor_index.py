"""An index of no dimensions acts as an integer."""
import torch

def clear(boxes: torch.Tensor, scores):
    boxes[scores.argmin()].zero_()
    return boxes
# --- witness ---
assert clear(torch.ones(2, 2), torch.tensor([0.0, 1.0])).tolist() == [[0, 0], [1, 1]]
