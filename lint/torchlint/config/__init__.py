"""Settings, and what they mean for one file."""
