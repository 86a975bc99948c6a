import torch


def check_placement(device: str):
    made = torch.zeros(2, device=device)
    assert made.device == device


# --- witness ---
check_placement(torch.device("cpu"))
