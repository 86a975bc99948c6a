"""Time torchlint beside TorchFix, ruff and a bare libcst parse, on pinned wheels.

Run it from the repository's root, on a quiet machine: `python -m benchmarks.speed`. It needs Linux or macOS.
"""

import compileall
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks.growth import SHAPES
from benchmarks.measuring import Measure, measure
from scripts.wheels import STORE, unpacked

SMALL, MEDIUM, LARGE = "transformers==2.9.0", "timm==1.0.32", "transformers==5.27.1"
TORCHFIX = "torchfix==0.7.0"
HOOK_FILES = {SMALL: "transformers/modeling_bert.py", LARGE: "transformers/models/bert/modeling_bert.py"}

TORCHLINT = (sys.executable, "-m", "torchlint", "--isolated")
RUFF = (Path(sys.executable).with_name("ruff"), "check", "--isolated", "--no-cache")
IMPORT_LIBCST = (sys.executable, "-c", "import libcst")
PARSE_ALL = (
    sys.executable,
    "-c",
    "import libcst, pathlib\nfor f in pathlib.Path().rglob('*.py'): libcst.parse_module(f.read_bytes())",
)


class Bench:
    def __init__(self, scratch: Path, runs: int) -> None:
        self._scratch = scratch
        self._runs = runs

    def cold(self) -> None:
        for requirement in (SMALL, MEDIUM):
            root = self._copy(requirement)
            ours = show(f"{requirement}, cold, one process", self._cold(root, "--jobs", "1"))
            theirs = show("  TorchFix, one process", measure((_torchfix(), "--jobs", "1", "."), root, 1))
            parse = show("  libcst's parse alone", measure(PARSE_ALL, root, self._runs))
            show("  ruff", measure(RUFF, root, self._runs))
            ratio("speed against TorchFix, by CPU time", theirs.cpu / ours.cpu)
            ratio("CPU time against libcst's parse", ours.cpu / parse.cpu)

    def workers(self) -> None:
        root = self._copy(LARGE)
        one = show(f"{LARGE}, cold, one process", self._cold(root, "--jobs", "1"))
        two = show(f"{LARGE}, cold, two workers", self._cold(root, "--jobs", "2"))
        ratio("speed of two workers against one", one.wall / two.wall)

    def warm(self) -> None:
        root = self._copy(SMALL)
        cold = show(f"{SMALL}, cold", self._cold(root))
        ratio("speed against cold", cold.wall / show(f"{SMALL}, warm", measure(TORCHLINT, root, self._runs)).wall)
        root = self._warmed(LARGE)
        warm = show(f"{LARGE}, warm", measure(TORCHLINT, root, self._runs))
        ratio("time against ruff", warm.wall / show("  ruff, uncached", measure(RUFF, root, self._runs)).wall)

    def one_file(self) -> None:
        runs = self._runs * 3
        floor = show("a process that only imports libcst", measure(IMPORT_LIBCST, self._scratch, runs))
        for requirement, name in HOOK_FILES.items():
            root = self._warmed(requirement)
            change = _changer(root / name)
            show(f"{requirement}, one file, no cache", measure((*TORCHLINT, "--no-cache", name), root, self._runs))
            hook = show(f"{requirement}, one changed file named", measure((*TORCHLINT, name), root, runs, change))
            ratio("time against importing libcst", hook.wall / floor.wall)
            show(f"{requirement}, whole tree, one file changed", measure(TORCHLINT, root, self._runs, change))

    def growth(self) -> None:
        for title, (make, size) in SHAPES.items():
            costs = []
            for each in (size, size * 10):
                root = Path(tempfile.mkdtemp(dir=self._scratch))
                for name, text in make(each).items():
                    (root / name).write_text(text, encoding="utf-8")
                costs.append(show(f"{title}: {each}", self._cold(root, "--jobs", "1")).cpu)
            ratio("CPU time for ten times the size", costs[1] / costs[0])

    def _cold(self, root: Path, *options: str) -> Measure:
        """With an empty cache, which it fills."""

        def empty() -> None:
            shutil.rmtree(root / ".torchlint_cache", ignore_errors=True)

        return measure((*TORCHLINT, *options), root, self._runs, empty)

    def _copy(self, requirement: str) -> Path:
        root = self._scratch / requirement
        return root if root.exists() else Path(shutil.copytree(unpacked(requirement), root))

    def _warmed(self, requirement: str) -> Path:
        root = self._copy(requirement)
        measure(TORCHLINT, root, 1)
        return root


def show(title: str, found: Measure) -> Measure:
    click.echo(f"{title:<56}{found.wall:8.2f} s{found.cpu:8.2f} s CPU{found.megabytes:7.0f} MB")
    return found


def ratio(title: str, value: float) -> None:
    click.echo(f"{'  => ' + title:<56}{value:8.2f} x")


def _changer(file: Path) -> Callable[[], object]:
    return lambda: file.write_bytes(file.read_bytes() + b"# changed\n")


def _torchfix() -> Path:
    """In an environment of its own, since it needs an older libcst."""
    folder = STORE / f"{TORCHFIX.replace('==', '-')}-environment"
    if not (folder / "bin/torchfix").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", TORCHFIX], check=True)
    return folder / "bin/torchfix"


PARTS = ("cold", "workers", "warm", "one-file", "growth")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--runs", default=3, help="Take the quickest of this many runs. TorchFix runs once.")
def main(parts: tuple[str, ...], runs: int) -> None:
    # pip compiles what it installs, but not an editable checkout, and Python may be told to keep no bytecode.
    for sources in ("lint", "rules"):
        compileall.compile_dir(Path(__file__).parent.parent / sources, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), runs)
        for part in parts or PARTS:
            getattr(bench, part.replace("-", "_"))()


if __name__ == "__main__":
    main()
