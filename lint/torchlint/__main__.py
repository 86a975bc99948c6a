import os
import sys

if __name__ == "__main__":
    # `python -m` searches the working directory first, where a project's `signal.py` would stand in for Python's.
    if sys.path[0] == os.getcwd() != os.path.dirname(os.path.dirname(__file__)):  # noqa: PTH109, PTH120
        del sys.path[0]

    from torchlint.cli import main

    main()
