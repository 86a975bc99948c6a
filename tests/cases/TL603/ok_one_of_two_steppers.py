import torch
from torch import nn


class Patient:
    def __init__(self, optimizer):
        self.optimizer, self.count = optimizer, 0

    def update(self, loss):
        self.count += 1
        loss.backward()
        if self.count % 2 == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()


class Eager(Patient):
    def update(self, loss):
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()


def train(model, batches, is_eager):
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    if is_eager:
        stepper = Eager(optimizer)
    else:
        stepper = Patient(optimizer)
    for batch in batches:
        stepper.update(model(batch).sum())


# --- witness ---
for eager in (True, False):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(layer.weight)
    train(layer, torch.ones(4, 1), eager)
    assert layer.weight.item() == -4
