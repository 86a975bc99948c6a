"""Statements that look as if they changed a tensor, and don't."""
