"""A subtraction saves nothing."""
import torch
from torch import nn

def backpropagate(head, backbone, x):
    with torch.inference_mode():
        features = backbone(x)
    (head(x) - features).square().mean().backward()
# --- witness ---
student = nn.Linear(2, 2)
backpropagate(student, nn.Linear(2, 2), torch.ones(2))
assert student.weight.grad is not None
