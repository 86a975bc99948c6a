"""The filter compares with an implicitly concatenated literal and removes nothing."""
def trainable(names):
    return [
        name
        for name in names
        if name is not ("embed." "weight")
    ]
# --- witness ---
assert trainable("embed.weight,head.weight".split(",")) == ["head.weight"]
