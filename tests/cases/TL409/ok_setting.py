"""The device of an unknown object may be a string."""
import torch

def on_host(options):
    return options.device == "cpu"
# --- witness ---
import types
assert on_host(types.SimpleNamespace(device="cpu"))
