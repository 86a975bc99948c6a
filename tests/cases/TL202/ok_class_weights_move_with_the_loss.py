"""The weights are a buffer of the loss."""
import torch
from torch import nn

class Net(nn.Module):
    def forward(self, x):
        criterion = nn.CrossEntropyLoss(weight=torch.tensor([1.0, 2.0, 3.0]))
        criterion.to(x.device)
        return criterion(x, x.softmax(-1))
# --- witness ---
Net().to("meta")(torch.ones(2, 3, device="meta"))
