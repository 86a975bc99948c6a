"""TL6: training."""
