"""Facts about torch, as data."""
