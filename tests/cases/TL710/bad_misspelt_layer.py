from torch import nn

def feed_forward(width, normalise):
    first = nn.Layernorm(width) if normalise else nn.Identity()  # expect: TL710
    return nn.Sequential(first, nn.Linear(width, width))
# --- witness ---
assert isinstance(feed_forward(4, True)[0], nn.LayerNorm)
