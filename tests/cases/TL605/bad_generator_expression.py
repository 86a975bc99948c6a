"""The optimizer uses up the generator, so the penalty is zero."""
import torch
from torch import nn

def prepare(model):
    trainable = (each for each in model.parameters() if each.requires_grad)  # expect: TL605
    optimizer = torch.optim.SGD(trainable)
    return optimizer, sum(each.square().sum() for each in trainable)
# --- witness ---
assert prepare(nn.Linear(2, 2))[1] > 0, "the penalty saw no parameters"
