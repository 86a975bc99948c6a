"""Builders of edits to the original text."""
