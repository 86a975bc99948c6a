"""A compact way to write sets of names."""


def names(words: str, prefix: str = "") -> frozenset[str]:
    """The words, each with `prefix`. A `#` in a word stands for 1, 2 and 3, as in `Conv#d`."""
    return frozenset(prefix + word.replace("#", digit) for word in words.split() for digit in "123")
