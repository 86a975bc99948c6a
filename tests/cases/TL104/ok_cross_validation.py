"""Each fold has its own model, so the best one's tensors are left alone."""
from torch import nn

def search(train, folds):
    best_loss, best_state = float("inf"), None
    for fold in folds:
        model = nn.Linear(1, 1)
        loss = train(model, fold)
        if loss < best_loss:
            best_loss, best_state = loss, model.state_dict()
    return best_state
# --- witness ---
state = search(lambda model, fold: nn.init.constant_(model.weight, fold).item(), [4.0, 2.0, 6.0])
assert state["weight"].item() == 2.0
