"""Text in, findings out. The engine neither prints nor opens files."""
