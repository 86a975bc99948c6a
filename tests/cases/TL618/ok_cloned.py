"""A clone that is made outside is an ordinary tensor."""
import torch
import torch.nn.functional as F
from torch import nn

def backpropagate(head, backbone, x):
    with torch.inference_mode():
        features = backbone(x)
    F.mse_loss(head(x), features.clone()).backward()
# --- witness ---
student = nn.Linear(2, 2)
backpropagate(student, nn.Linear(2, 2), torch.ones(2))
assert student.weight.grad is not None
