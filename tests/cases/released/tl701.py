import torch
def spectrum(matrix):
    return torch.eig(matrix)[0][:, 0]
# --- witness ---
assert spectrum(torch.eye(2)).tolist() == [1, 1]
