"""The critic's gradients are a by-product, and are dropped."""
import torch
from torch import nn

def train_step(model, optimizer, critic, critic_optimizer, x):
    optimizer.zero_grad()
    critic(model(x)).sum().backward()
    critic_optimizer.zero_grad()
    optimizer.step()
# --- witness ---
model = nn.Linear(1, 1, bias=False)
nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
critic = nn.Linear(1, 1)
nn.init.ones_(critic.weight)
train_step(model, optimizer, critic, torch.optim.SGD(critic.parameters()), torch.ones(1))
assert model.weight.item() == -1
