"""Which device a tensor is on, its precision, and where it goes."""
