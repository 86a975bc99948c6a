"""`.copy()` makes a new dict of the same tensors."""
from torch import nn

def fit(model, run_epoch, epochs):
    best = {"loss": float("inf")}
    for epoch in range(epochs):
        loss = run_epoch(model)
        improved = loss < best["loss"]
        if improved:
            best = {"loss": loss, "weights": model.state_dict().copy()}  # expect: TL104
    return best
# --- witness ---
losses = iter([4.0, 2.0, 6.0])

def run_epoch(model):
    return nn.init.constant_(model.weight, next(losses)).item()

assert fit(nn.Linear(1, 1), run_epoch, 3)["weights"]["weight"].item() == 2.0, "kept the last weights"
