import torch
from torch import nn

class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor([1, -2]))  # expect: TL417
# --- witness ---
assert Scale().gain.requires_grad and Scale().gain.tolist() == [1, -2]
