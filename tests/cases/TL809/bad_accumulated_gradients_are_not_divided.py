import torch
from accelerate import Accelerator
from torch import nn


def train(batches):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    model, optimizer = accelerator.prepare(model, optimizer)
    for batch in batches:
        with accelerator.accumulate(model):
            loss = model(batch).mean()
            loss.backward()  # expect: TL809
            optimizer.step()
            optimizer.zero_grad()
    return accelerator.unwrap_model(model).weight.item()


# --- witness ---
assert train([torch.ones(1, 1)] * 2) == -1
