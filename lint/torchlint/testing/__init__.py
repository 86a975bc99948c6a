"""Helpers for a test suite. They are public and stable, and importing them imports neither torch nor pytest."""

from torchlint.testing._linting import Finding, fix, lint
from torchlint.testing._probe import probe

__all__ = ["Finding", "fix", "lint", "probe"]
