"""Writes the table of the public names and keywords that any release of torch has."""
