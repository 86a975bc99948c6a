import torch
from accelerate import Accelerator
from torch import nn


def train(batch, is_accelerated):
    model = nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    accelerator = Accelerator(cpu=True) if is_accelerated else None
    if is_accelerated:
        model, optimizer = accelerator.prepare(model, optimizer)
    loss = model(batch).mean()
    if accelerator is None:
        loss.backward()
    else:
        accelerator.backward(loss)
    optimizer.step()


# --- witness ---
train(torch.ones(1, 1), False)
train(torch.ones(1, 1), True)
