"""Installs torchlint as users do, outside the checkout. These tests need a package index."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import BUG, FIXED, REPOSITORY, notebook, read, write
from tests.plugins.samples import NET, PLUGIN

pytestmark = pytest.mark.usefixtures("scratch")


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def commit_all(folder):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), (*identity, "commit", "--no-verify", "-m", "All")):
        run("git", *command, cwd=folder)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository, changes and all."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("lint", "rules"):
        shutil.copytree(REPOSITORY / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    commit_all(folder)
    return folder


def test_from_a_wheel_and_from_git_without_torch(clone):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", clone)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    pip = (sys.executable, "-m", "pip", "--python", "env/bin/python", "--disable-pip-version-check")
    for source in (next(Path("dist").glob("*.whl")), f"git+{clone.as_uri()}"):
        run(*pip, "install", "--no-compile", source)
        write({"a.py": BUG})
        assert "TL401" in run("env/bin/torchlint", status=1)
        run("env/bin/torchlint", "--fix")
        assert read("a.py") == FIXED
        run(*pip, "uninstall", "--yes", "torchlint")
    assert not list(Path("env").glob("lib/*/site-packages/torch"))


def test_the_pre_commit_hooks(clone, scratch, tmp_path_factory):
    write({"-d.py": BUG, "n.ipynb": notebook(BUG), "old/a.py": BUG, "torchlint.toml": 'extend-exclude = ["old"]'})
    commit_all(scratch)
    environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("home"))}
    output = run(sys.executable, "-m", "pre_commit", "try-repo", clone, "--all-files", status=1, env=environment)
    reporting, _, fixing = output.partition("- hook id: torchlint-fix")
    assert "--> -d.py:1:8" in reporting
    assert "  n.ipynb:cell 1:1:8" in reporting
    assert "(2 fixed, 0 remaining)" in fixing
    assert (read("-d.py"), read("n.ipynb"), read("old/a.py")) == (FIXED, notebook(FIXED), BUG)


def test_plugins_in_pre_commit(clone, scratch, tmp_path_factory):
    """The example is installed from its repository, and the other is named by its path."""
    package = shutil.copytree(REPOSITORY / "examples/plugin", tmp_path_factory.mktemp("plugin") / "acme-rules")
    commit_all(package)
    hook = {"id": "torchlint", "args": ["--plugin", "rules"], "additional_dependencies": [f"git+{package.as_uri()}"]}
    repository = {"repo": str(clone), "rev": run("git", "rev-parse", "HEAD", cwd=clone).strip(), "hooks": [hook]}
    download = "import gdown, torch\nstate = torch.load(gdown.download(input()))\n"
    write({"net.py": NET, "load.py": download, "rules/printing.py": PLUGIN})
    write({".pre-commit-config.yaml": json.dumps({"repos": [repository]})})
    commit_all(scratch)
    environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("home")), "PYTHONPATH": ""}
    output = run(sys.executable, "-m", "pre_commit", "run", "--all-files", status=1, env=environment)
    assert "ACME001 warning" in output
    assert "ACME101 error" in output
