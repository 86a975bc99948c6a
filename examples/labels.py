"""A string compared by identity: every review is labelled positive."""


def label_of(path):
    label = path.split("/")[0]
    return 0 if label is "neg" else 1
