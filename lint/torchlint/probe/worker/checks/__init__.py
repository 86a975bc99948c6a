"""One module for each question that the probe asks of a model."""
