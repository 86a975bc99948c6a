"""TL1: pickling, copying and checkpoints."""
