"""Time torchlint beside its first release, TorchFix, ruff and a bare libcst parse, on pinned wheels.

Run it from the repository's root, on a quiet machine: `python -m benchmarks.speed`. It needs Linux or macOS,
and a clone with its history.
"""

import compileall
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import mean, median

import click

from benchmarks.edits import functions_in, with_a_statement
from benchmarks.growth import SHAPES
from benchmarks.measuring import Measure, measure
from scripts.wheels import STORE, unpacked

SMALL, MEDIUM, LARGE = "transformers==2.9.0", "timm==1.0.32", "transformers==5.27.1"
DENSE = "openhgnn==0.7.0"
TORCHFIX = "torchfix==0.7.0"
RELEASE = "a8a36c4"
REPOSITORY = Path(__file__).parent.parent
MUCH_IMPORTED, EVERY_NTH_FUNCTION = "transformers/modeling_utils.py", 8
HOOK_FILES = {SMALL: "transformers/modeling_bert.py", LARGE: "transformers/models/bert/modeling_bert.py"}

TORCHLINT = (sys.executable, "-m", "torchlint", "--isolated")
ONE = ("--jobs", "1")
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
        self._large_cold: Measure | None = None

    def cold(self) -> None:
        speeds = []
        for requirement in (SMALL, DENSE, MEDIUM, LARGE):
            root, runs = self._copy(requirement), 1 if requirement == LARGE else self._runs
            # In turns, so that a drifting machine slows both alike.
            pairs = [
                [self._cold(root, *ONE, tool=tool, runs=1) for tool in (_release(), TORCHLINT)] for _ in range(runs)
            ]
            theirs, ours = (min(measures) for measures in zip(*pairs, strict=True))
            show(f"{requirement}, cold, one process", ours)
            if requirement == LARGE:
                self._large_cold = ours
            speeds.append(ratio(f"speed against {RELEASE}, by CPU time", show(f"  {RELEASE}", theirs).cpu / ours.cpu))
        ratio("mean of those", mean(speeds))

    def others(self) -> None:
        for requirement in (SMALL, MEDIUM):
            root = self._copy(requirement)
            # Timed anew, since the machine may have drifted since the cold part.
            ours = show(f"{requirement}, cold, one process", self._cold(root, *ONE))
            theirs = show("  TorchFix", measure((_torchfix(), *ONE, "."), root, 1))
            show("  libcst's parse alone", measure(PARSE_ALL, root, self._runs))
            show("  ruff", measure(RUFF, root, self._runs))
            ratio("speed against TorchFix, by CPU time", theirs.cpu / ours.cpu)

    def workers(self) -> None:
        one = self._large_in_one_process()
        two = show(f"{LARGE}, cold, two workers", self._cold(self._copy(LARGE), "--jobs", "2", runs=1))
        ratio("speed of two workers against one", one.wall / two.wall)

    def warm(self) -> None:
        root = self._copy(SMALL)
        cold = show(f"{SMALL}, cold", self._cold(root))
        ratio("speed against cold", cold.wall / show(f"{SMALL}, warm", measure(TORCHLINT, root, self._runs)).wall)
        root = self._warmed(LARGE)
        warm = show(f"{LARGE}, warm", measure(TORCHLINT, root, self._runs))
        ratio("time against ruff", warm.wall / show("  ruff, uncached", measure(RUFF, root, self._runs)).wall)

    def edit(self) -> None:
        cold, root = self._large_in_one_process(), self._warmed(LARGE)
        file, shares = root / MUCH_IMPORTED, []
        for function in list(functions_in(file.read_text("utf-8")))[::EVERY_NTH_FUNCTION]:
            edited = measure((*TORCHLINT, *ONE), root, 1, partial(_add_a_statement, file, function))
            shares.append(ratio("CPU time against cold", show(f"after an edit in {function}", edited).cpu / cold.cpu))
        ratio("median of those", median(shares))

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
                costs.append(show(f"{title}: {each}", self._cold(root, *ONE)).cpu)
            ratio("CPU time for ten times the size", costs[1] / costs[0])

    def _large_in_one_process(self) -> Measure:
        if self._large_cold is None:
            self._large_cold = show(f"{LARGE}, cold, one process", self._cold(self._copy(LARGE), *ONE, runs=1))
        return self._large_cold

    def _cold(self, root: Path, *options: str, tool: Sequence[str] = TORCHLINT, runs: int | None = None) -> Measure:
        """With an empty cache, which it fills."""

        def empty() -> None:
            shutil.rmtree(root / ".torchlint_cache", ignore_errors=True)

        return measure((*tool, *options), root, runs or self._runs, empty)

    def _copy(self, requirement: str) -> Path:
        root = self._scratch / requirement
        return root if root.exists() else Path(shutil.copytree(unpacked(requirement), root))

    def _warmed(self, requirement: str) -> Path:
        root = self._copy(requirement)
        measure(TORCHLINT, root, 1)
        return root


def show(title: str, found: Measure) -> Measure:
    click.echo(f"{title:<72}{found.wall:8.2f} s{found.cpu:8.2f} s CPU{found.megabytes:7.0f} MB")
    return found


def ratio(title: str, value: float) -> float:
    click.echo(f"{'  => ' + title:<72}{value:8.2f} x")
    return value


def _changer(file: Path) -> Callable[[], object]:
    return lambda: file.write_bytes(file.read_bytes() + b"# changed\n")


def _add_a_statement(file: Path, function: str) -> None:
    text = file.read_text("utf-8")
    file.write_text(with_a_statement(text, functions_in(text)[function], 'logger.debug("done")'), "utf-8")


@cache
def _release() -> tuple[str, ...]:
    """Its command, on this environment's libcst."""
    folder = STORE / f"torchlint-{RELEASE}"
    if not folder.is_dir():
        archive = subprocess.check_output(["git", "archive", RELEASE, "lint", "rules"], cwd=REPOSITORY)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder, quiet=1)
    return ("env", f"PYTHONPATH={folder / 'lint'}:{folder / 'rules'}", *TORCHLINT)


def _torchfix() -> Path:
    """In an environment of its own, since it needs an older libcst."""
    folder = STORE / f"{TORCHFIX.replace('==', '-')}-environment"
    if not (folder / "bin/torchfix").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", TORCHFIX], check=True)
    return folder / "bin/torchfix"


PARTS = ("cold", "workers", "warm", "edit", "one-file", "growth", "others")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--runs",
    default=3,
    help="Take the quickest of this many runs. TorchFix, and a cold run of the largest package, run once.",
)
def main(parts: tuple[str, ...], runs: int) -> None:
    # pip compiles what it installs, but not an editable checkout, and Python may be told to keep no bytecode.
    for sources in ("lint", "rules"):
        compileall.compile_dir(REPOSITORY / sources, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), runs)
        for part in parts or PARTS:
            getattr(bench, part.replace("-", "_"))()


if __name__ == "__main__":
    main()
