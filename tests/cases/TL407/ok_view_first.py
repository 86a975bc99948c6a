"""A slice is a view, so the mask that follows reaches the tensor."""
import torch

def clear(boxes: torch.Tensor, scores):
    boxes[:, 1][scores < 0.5] = 0
    return boxes
# --- witness ---
assert clear(torch.ones(2, 2), torch.tensor([0.0, 1.0])).tolist() == [[1, 0], [1, 1]]
