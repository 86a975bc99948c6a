"""A linter for PyTorch model code. Of these modules only `api` and `testing` are public."""

__version__ = "0.2.0"
