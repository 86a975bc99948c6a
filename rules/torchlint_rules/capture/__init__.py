"""TL3: tracing, export and compilation."""
