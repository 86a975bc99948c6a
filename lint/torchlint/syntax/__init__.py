"""The libcst tree of a file, with parents, an index and spans."""
