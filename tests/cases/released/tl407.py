"""The in-place method changes a temporary copy."""
import torch

def clear(boxes: torch.Tensor, scores):
    boxes[scores < 0.5].zero_()
    return boxes
# --- witness ---
assert clear(torch.ones(2, 2), torch.tensor([0.0, 1.0])).tolist() == [[0, 0], [1, 1]]
