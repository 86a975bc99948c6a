"""Helpers for a test suite. Importing them imports neither torch nor pytest."""

__all__: list[str] = []
