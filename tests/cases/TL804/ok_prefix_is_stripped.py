import torch
from torch import nn


def round_trip():
    trained = nn.DataParallel(nn.Linear(4, 2))
    torch.save(trained.state_dict(), "weights.pt")
    state = torch.load("weights.pt", weights_only=True)
    nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
    fresh = nn.Linear(4, 2)
    fresh.load_state_dict(state)
    return trained, fresh


# --- witness ---
trained, fresh = round_trip()
assert torch.equal(trained.module.weight, fresh.weight)
