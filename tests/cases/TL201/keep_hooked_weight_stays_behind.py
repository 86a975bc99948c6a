"""`spectral_norm` and `weight_norm` leave `.weight` a plain attribute, which `.to()` doesn't move."""
# rewritten: no
import torch
from torch import nn
from torch.nn.utils import spectral_norm

class Sampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = spectral_norm(nn.Linear(4, 4))

    def forward(self, count):
        noise = torch.randn(count, 4).cuda()
        return self.project(noise)
# --- witness ---
torch.Tensor.cuda = lambda self, *args, **kwargs: self.to("meta")
assert Sampler().to("meta")(2).is_meta
