"""TL7: the torch API."""
