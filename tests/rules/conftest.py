import pytest

from tests.linting import snippet


@pytest.fixture
def project(tmp_path):
    def make(files):
        (tmp_path / "pyproject.toml").touch()
        for name, code in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(snippet(code))
        return tmp_path

    return make
