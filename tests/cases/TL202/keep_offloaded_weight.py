"""An offloaded weight is on `meta` except while its own layer runs."""
# rewritten: yes
import torch
from torch import nn

class Embed(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(9, 4)
        self.places = nn.Embedding(9, 4)

    def forward(self, ids):
        return self.words(ids) + self.places(torch.arange(ids.size(1)))
# --- witness ---
def offload(layer):
    stored = layer.weight
    placeholder = nn.Parameter(stored.to("meta"))

    def load(module, args):
        module.weight = stored
        return tuple(arg.to(stored.device) for arg in args)

    layer.weight = placeholder
    layer.register_forward_pre_hook(load)
    layer.register_forward_hook(lambda module, args, output: setattr(module, "weight", placeholder))

model, ids = Embed(), torch.ones(2, 3, dtype=torch.long)
expected = model(ids)
offload(model.words)
offload(model.places)
assert torch.equal(model(ids), expected)
