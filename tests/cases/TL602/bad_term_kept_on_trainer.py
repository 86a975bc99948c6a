"""A term of the loss has a graph too."""
import torch
import torch.nn.functional as F
from torch import nn

class Trainer:
    def __init__(self):
        self.errors = []

    def fit(self, model, batches):
        for x in batches:
            error = F.mse_loss(model(x), x)
            loss = error + model.weight.abs().sum()
            loss.backward()
            self.errors.append(error)  # expect: TL602
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
trainer = Trainer()
trainer.fit(model, [torch.ones(1)] * 2)
assert [each.grad_fn for each in trainer.errors] == [None, None], "the history holds the graph"
