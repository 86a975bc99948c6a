import torch
from torch import nn


def fit_probe(features, labels):
    probe = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(probe.parameters(), lr=0.1)
    for _ in range(2):
        probe.train()
        optimizer.zero_grad()
        (probe(features) - labels).square().mean().backward()
        optimizer.step()
        with torch.no_grad():
            probe.eval()
            print(probe(features).mean())


def evaluate(model, inputs):
    model.eval()
    with torch.no_grad():
        features = model(inputs)
    fit_probe(features, inputs[:, :1])


def pretrain(model, inputs):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(4):
        model.train()
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
        if (epoch + 1) % 2 == 0:
            evaluate(model, inputs)


def main(build, inputs):
    for seed in range(2):
        torch.manual_seed(seed)
        model = build()
        pretrain(model, inputs)
        evaluate(model, inputs)


# --- witness ---
net, modes = nn.Sequential(nn.Linear(4, 4), nn.Dropout()), []
net.register_forward_hook(lambda layer, *_: modes.append(layer.training == torch.is_grad_enabled()))
main(lambda: net, torch.ones(3, 4))
assert modes == [True] * 14
