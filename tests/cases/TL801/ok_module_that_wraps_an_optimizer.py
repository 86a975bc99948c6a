import torch
from accelerate import Accelerator
from torch import nn


class Stepper(nn.Module):
    def __init__(self, optimizer):
        super().__init__()
        self.optimizer = optimizer

    def zero_grad(self):
        self.optimizer.zero_grad()

    def step(self):
        self.optimizer.step()


def update():
    accelerator = Accelerator()
    model = nn.Linear(4, 2)
    stepper = Stepper(torch.optim.SGD(model.parameters(), lr=0.1))
    model, stepper = accelerator.prepare(model, stepper)
    accelerator.backward(model(torch.ones(4)).sum())
    stepper.step()
    stepper.zero_grad()
    return type(stepper).__name__


# --- witness ---
# On several GPUs, too, Accelerate wraps only what has trainable weights. On several CPUs `prepare` itself raises.
assert update() == "Stepper"
