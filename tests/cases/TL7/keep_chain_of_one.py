# rewritten: no
import torch
def product(matrices):
    return torch.chain_matmul(*matrices)
# --- witness ---
assert product([torch.eye(2)]).sum() == 2
