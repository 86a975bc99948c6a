import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import pytest

from tests.command import (
    BUG,
    read,
    torchlint,
    write,
)
from torchlint.cli import main

pytestmark = pytest.mark.usefixtures("scratch")


def touch(*names):
    write(dict.fromkeys(names, BUG))


def shown(*args):
    return [os.path.relpath(line) for line in torchlint("--show-files", *args).out.splitlines()]


def test_what_is_skipped_by_default():
    touch("a.py", "b.pyi", "c.ipynb", "d.txt", ".hidden/e.py", ".venv/x.py", "p/.ipynb_checkpoints/c.ipynb")
    touch("myenv/pyvenv.cfg", "myenv/bin/x.py", "conda/conda-meta/history", "conda/x.py")
    os.mkfifo("pipe.py")
    assert shown() == [".hidden/e.py", "a.py", "b.pyi", "c.ipynb"]
    assert shown("d.txt", ".venv", "myenv/bin/x.py") == [".venv/x.py", "d.txt", "myenv/bin/x.py"]
    assert shown("--force-exclude", ".venv", "myenv/bin/x.py", "a.py") == ["a.py"]


def test_excludes():
    touch("a.py", "gen/b.py", "gen/own/c.py", "dist/d.py")
    assert shown("--exclude", "gen,a.py") == ["dist/d.py"]
    write({"torchlint.toml": 'extend-exclude = ["gen"]', "gen/own/torchlint.toml": "broken ["})
    assert shown() == shown("--force-exclude", "a.py", "gen/b.py", "gen/own/c.py") == ["a.py"]
    assert shown("--extend-exclude", "a.py") == []
    write({"torchlint.toml": 'exclude = ["gen/own"]'})
    assert shown() == ["a.py", "dist/d.py", "gen/b.py"]


def test_gitignore_agrees_with_git():
    subprocess.run(["git", "init", "-q"], check=True)
    touch("a.py", "top.py", "build/keep.py", "p/top.py", "p/x_gen.py", "p/y_gen.py", "p/build/b.py", "p/q/r/s.py")
    touch("p/local.py", "w/a.py", "w/d/b.py", "w/d/c.pyi", "é ü.py")
    write(
        {
            ".gitignore": "\ufeffbuild/\r\n!build/keep.py\r\n/top.py\r\n*_gen.py\r\n!\r\n[z-a]\r\né*\r\n",
            "p/.gitignore": "!y_gen.py\n!build/\nq/**/s.py",
            "w/.gitignore": "*\n!*/\n!*.py\n",
            ".git/info/exclude": "local.py",
        }
    )
    untracked = subprocess.check_output(["git", "ls-files", "-oz", "--exclude-standard", "*.py", "*.pyi"], text=True)
    assert shown() == sorted(untracked.split("\0")[:-1])
    assert shown("p") == ["p/build/b.py", "p/top.py", "p/y_gen.py"]
    assert shown("build", "top.py") == ["build/keep.py", "top.py"]
    assert len(shown("--no-respect-gitignore")) == 13
    write({"torchlint.toml": "respect-gitignore = false"})
    assert len(shown()) == 13


def test_links_and_repeats():
    touch("p/z.py")
    Path("p/loop").symlink_to("..")
    Path("p/self.py").symlink_to("self.py")
    Path("p/dangling.py").symlink_to("nowhere.py")
    Path("p/alias.py").symlink_to("z.py")
    assert shown(".", "p", "p/z.py", "./p/../p/z.py", "p/loop/p/z.py") == ["p/z.py"]


@pytest.mark.parametrize("name", ["-d.py", "--fix.py", os.fsdecode(b"caf\xe9.py"), "a b%.py"])
@pytest.mark.parametrize("output_format", ["full", "json", "sarif", "github", "gitlab"])
def test_odd_file_names(name, output_format):
    touch(name)
    done = torchlint(name, "--output-format", output_format)
    assert (done.status, read(name)) == (1, BUG)
    assert "TL401" in done.out


def test_no_files_is_a_warning():
    done = torchlint()
    assert done.status == 0
    assert "no Python files" in done.err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "members",
    [
        *(f"[:{name}:]" for name in ("alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct")),
        *("[:space:]", "[:upper:]", "[:xdigit:]", "![:digit:]", "_[:digit:][:upper:]", "[:nothing:]", ":digit:", "["),
    ],
)
def test_character_classes_agree_with_git(members):
    subprocess.run(["git", "init", "-q"], check=True)
    touch(*(f"run{character}.py" for character in "1afgZ_ !-[]^~:"))
    write({".gitignore": f"run[{members}].py\n"})
    untracked = subprocess.check_output(["git", "ls-files", "-oz", "--exclude-standard", "*.py"], text=True)
    assert shown() == sorted(untracked.split("\0")[:-1])


def test_on_windows_wildcards_expand_in_paths_but_not_in_patterns(monkeypatch, capsys):
    touch("gen/a.py", "gen/b.py", "src/c.py", "src/d.py", "e.py")
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["torchlint", "--show-files", "--extend-exclude", "gen/*", "gen", "src/*.py"])
    with pytest.raises(SystemExit):
        main()
    assert list(map(os.path.relpath, capsys.readouterr().out.splitlines())) == ["src/c.py", "src/d.py"]


def test_a_file_named_like_a_wildcard_is_itself():
    touch("[ab].py", "a.py")
    assert shown("[ab].py") == ["[ab].py"]
