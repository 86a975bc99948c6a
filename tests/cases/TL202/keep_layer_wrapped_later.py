"""Fine-tuning code wraps a layer in something that has no `weight`."""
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

def with_adapter(model):
    model.places = nn.Sequential(model.places, nn.Linear(4, 4))
    return model
# --- witness ---
assert with_adapter(Embed())(torch.ones(2, 3, dtype=torch.long)).shape == (2, 3, 4)
