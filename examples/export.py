"""A traced function that hides the model's weights from the tracer."""

import torch
from torch import nn

model = nn.Linear(4, 2).eval()


def predict(x):
    return model(x).softmax(-1)


traced = torch.jit.trace(predict, torch.ones(1, 4))
