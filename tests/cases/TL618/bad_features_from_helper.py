"""The layer saves its input."""
import torch
from torch import nn

@torch.inference_mode()
def embed(backbone, x):
    return backbone(x)

def probe(backbone, x):
    head = nn.Linear(2, 1)
    head(embed(backbone, x)).sum().backward()  # expect: TL618
    return head
# --- witness ---
assert probe(nn.Linear(2, 2), torch.ones(2)).weight.grad is not None
