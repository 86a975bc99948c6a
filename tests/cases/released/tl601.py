"""The model normalises its output, and the criterion does so again."""
import torch
from torch import nn

class Classifier(nn.Module):
    def forward(self, x):
        return x.softmax(dim=1)

model = Classifier()
criterion = nn.CrossEntropyLoss()
loss = criterion(model(30 * torch.eye(10)), torch.arange(10))
# --- witness ---
assert loss < 1e-3, "a perfect prediction has a loss"
