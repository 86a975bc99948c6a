"""Source code as text: encodings, positions, logical lines and notebooks. Nothing here imports libcst."""
