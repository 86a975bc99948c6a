"""TL5: how modules are built."""
