"""A batch of one gives a number."""
import torch

def collect(batches):
    scores = []
    for batch in batches:
        scores.extend(torch.sigmoid(batch).squeeze().tolist())  # expect: TL414
    return scores
# --- witness ---
assert len(collect([torch.ones(2, 1), torch.ones(1, 1)])) == 3
