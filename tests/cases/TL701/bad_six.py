import torch
from torch._six import container_abcs, string_classes  # expect: TL701

def kind(value):
    return isinstance(value, string_classes), isinstance(value, container_abcs.Mapping)
# --- witness ---
assert kind("a") == (True, False) and kind({}) == (False, True)
