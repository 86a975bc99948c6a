import torch


def scaled_mean(total, degrees):
    smoothed = degrees.unsqueeze(-1) + 1
    return total / smoothed * smoothed.log()


# --- witness ---
assert scaled_mean(torch.ones(2, 1), torch.zeros(2)).eq(0).all()
