"""An early-stopping helper remembers a live view of the weights instead of a snapshot."""
import torch
from torch import nn

class KeepBest:
    def __init__(self):
        self.best_loss = float("inf")
        self.best_weights = None

    def update(self, model, loss):
        if loss < self.best_loss:
            self.best_loss = loss
            self.best_weights = model.state_dict()

    def restore(self, model):
        model.load_state_dict(self.best_weights)
# --- witness ---
torch.manual_seed(0)
model, keeper = nn.Linear(1, 1), KeepBest()
for loss in (4.0, 2.0, 6.0):
    nn.init.constant_(model.weight, loss)
    keeper.update(model, loss)
keeper.restore(model)
assert model.weight.item() == 2.0, "kept the last weights"
