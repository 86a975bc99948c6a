"""A linter for PyTorch model code. These modules are internal: the command line is the public interface."""

__version__ = "0.1.0"
