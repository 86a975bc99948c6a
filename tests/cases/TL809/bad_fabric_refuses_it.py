import lightning
import torch
from torch import nn


def train(batch):
    fabric = lightning.Fabric(accelerator="cpu", precision="bf16-mixed")
    model = nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    model, optimizer = fabric.setup(model, optimizer)
    loss = model(batch).mean()
    loss.backward()  # expect: TL809
    optimizer.step()


# --- witness ---
train(torch.ones(1, 1))
