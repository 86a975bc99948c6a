"""The mask makes a copy, and the second index writes to that."""
import torch

def clear(boxes: torch.Tensor, scores):
    boxes[scores < 0.5][:, 1] = 0  # expect: TL407
    return boxes
# --- witness ---
assert clear(torch.ones(2, 2), torch.tensor([0.0, 1.0])).tolist() == [[1, 0], [1, 1]]
