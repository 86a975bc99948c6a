import torch
from torch import nn


def round_trip():
    trained = torch.compile(nn.Linear(4, 2), backend="eager")
    torch.save(trained.state_dict(), "weights.pt")
    fresh = nn.Linear(4, 2)
    fresh.load_state_dict(torch.load("weights.pt", weights_only=True), strict=False)  # expect: TL804
    return trained, fresh


# --- witness ---
trained, fresh = round_trip()
assert torch.equal(trained.weight, fresh.weight)
