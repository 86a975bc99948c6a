"""What pickling, copying and checkpoints do with an object."""
