"""The probabilities only weight the loss."""
import torch
import torch.nn.functional as F

def focal_loss(logits, labels):
    probabilities = logits.sigmoid()
    return (labels - probabilities) ** 2 * F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
# --- witness ---
assert focal_loss(torch.tensor([30.0]), torch.ones(1)) < 1e-3
