"""What names refer to, across the project's files: qualified names, classes and functions."""
