import torch

try:
    import torch.linalg.solve_triangular  # expect: TL710
except ImportError:
    CAN_SOLVE = False
else:
    CAN_SOLVE = True
# --- witness ---
assert CAN_SOLVE
