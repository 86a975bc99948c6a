import torch
from torch import nn

class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.decoder = nn.Parameter(torch.ones(2, 2))
        nn.init.zeros_(self.decoder)
# --- witness ---
assert not Head().decoder.any()
