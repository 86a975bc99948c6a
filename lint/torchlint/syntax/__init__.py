"""The libcst tree of a file, parsed on demand, with parents and spans."""
