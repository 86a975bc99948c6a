"""A loss that is built in forward is never moved, and nor are its weights."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        criterion = nn.CrossEntropyLoss(weight=torch.tensor([1.0, 2.0, 3.0]))  # expect: TL202
        return criterion(x, x.softmax(-1))
# --- witness ---
Net().to("meta")(torch.ones(2, 3, device="meta"))
