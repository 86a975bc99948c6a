"""Losses, gradients, optimizers and the loops around them."""
