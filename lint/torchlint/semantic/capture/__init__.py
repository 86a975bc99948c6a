"""What runs under trace, export and compile, and what they record."""
