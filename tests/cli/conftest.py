from pathlib import Path

import pytest

from torchlint.engine import linting


@pytest.fixture
def linted(monkeypatch):
    """The names of the files that have been analysed."""
    names, lint = [], linting.lint
    monkeypatch.setattr(
        linting, "lint", lambda text, path, *rest: names.append(Path(path).name) or lint(text, path, *rest)
    )
    return names
