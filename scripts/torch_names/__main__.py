"""Write the table of the public names and keywords that any release of torch has.

Run it as `python -m scripts.torch_names PYTHON...`. It downloads and reads the wheel of each release in `RELEASES`.
Each PYTHON is an interpreter that has some torch, which is read too, and is run for the names that no file spells out.
`docs/torch-versions.md` says which to give.
"""

import argparse
import gc
import json
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

from scripts.torch_names.members import Member, Namespaces, is_public, no_namespaces
from scripts.torch_names.sources import Release
from scripts.wheels import STORE
from torchlint.knowledge.tensors import LEGACY_DTYPES
from torchlint.knowledge.torch_names import ANY_NAME, TABLE

RELEASES = """
    1.0.1 1.1.0 1.2.0 1.3.1 1.4.0 1.5.1 1.6.0 1.7.1 1.8.1 1.9.1 1.10.2 1.11.0 1.12.1 1.13.1
    2.0.1 2.1.2 2.2.2 2.3.1 2.4.1 2.5.1 2.6.0 2.7.1 2.8.0 2.9.1 2.10.0 2.11.0 2.12.1 2.13.0 2.14.1
"""
WHEELS = STORE.with_name("torchlint-torch-wheels")
# These compute some of their names, but running torch shows them all.
_SEEN_WHOLE = """
    torch torch.backends torch.backends.cuda torch.backends.cudnn torch.backends.mkldnn torch.distributed
    torch.distributed.distributed_c10d torch.jit torch.optim.optimizer torch.testing torch.utils.checkpoint
    torch.utils.cpp_extension
"""
# What these have depends on the build, or on the libraries that were loaded.
_NEVER_WHOLE = "torch.classes torch.ops torch.return_types torch.version"
# These hold no Python, but can be imported as namespace packages.
_BARE_FOLDERS = "torch.bin torch.csrc torch.include torch.lib torch.share torch.test"
# These take `**kwargs` in some release, but accept only their own keywords and those of the other.
_LIMITED_BY = {
    **{
        f"torch.{path}": f"torch.{path}"
        for path in (
            "amp.autocast",
            "autocast",
            "distributed.init_process_group",
            "nn.Parameter",
            "nn.parameter.Parameter",
        )
    },
    **{f"torch.{legacy}": "Tensor.new" for legacy in ("Tensor", *LEGACY_DTYPES)},
    "Module.to": "Tensor.to",
    **{f"torch.nn.{layer}": "torch.nn.RNNBase" for layer in ("RNN", "LSTM", "GRU")},
    **{
        f"torch.nn.functional.{pool}{rank}d": f"torch.nn.functional.{pool}{rank}d_with_indices"
        for pool in ("max_pool", "adaptive_max_pool")
        for rank in "123"
    },
}


def read_wheel(version: str) -> Release:
    """The wheel for macOS is a tenth of the size. Its linker also keeps each signature's string apart."""
    pattern = f"torch-{version}[-.]*macosx*.whl"
    if not any(WHEELS.glob(pattern)):
        python, machine = ("3.7", "x86_64") if version.startswith("1.") else ("3.11", "arm64")
        target = ["--python-version", python, "--platform", f"macosx_14_0_{machine}", "--only-binary=:all:"]
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", WHEELS]
        subprocess.run([*download, *target, f"torch=={version}"], check=True)
    with zipfile.ZipFile(next(WHEELS.glob(pattern))) as wheel:
        paths = [path for path in wheel.namelist() if path.startswith("torch/")]
        files = {path: wheel.read(path) for path in paths if path.endswith((".py", ".pyi"))}
        return Release(files, wheel.read("torch/lib/libtorch_python.dylib"))


def read_installed(folder: Path) -> Release:
    sources = (file for pattern in ("*.py", "*.pyi") for file in (folder / "torch").rglob(pattern))
    files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in sources}
    return Release(files, next((folder / "torch/lib").glob("libtorch_python.*")).read_bytes())


def gather(versions: list[str], pythons: list[str]) -> Namespaces:
    table = no_namespaces()
    for version in versions:
        add(table, read_wheel(version))
    for python in pythons:
        command = [python, "-I", "-W", "ignore", Path(__file__).with_name("survey.py")]
        survey = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        for owner in filter(is_public, survey["names"]):
            for name in filter(is_public, survey["names"][owner]):
                table[owner].setdefault(name, Member())
        add(table, read_installed(Path(survey["folder"])))
    return table


def add(table: Namespaces, release: Release) -> None:
    for owner, members in release.namespaces().items():
        known = table[owner]
        for name, member in members.items():
            known[name].add(member)
    for owner in ("torch", "Tensor"):
        for name, member in table[owner].items():
            member.add(release.native(name))


def settle(table: Namespaces) -> None:
    """Apply what no single release shows."""
    for module in _SEEN_WHOLE.split():
        table[module].pop(ANY_NAME, None)
    for module in (*_NEVER_WHOLE.split(), *_BARE_FOLDERS.split()):
        table[module].setdefault(ANY_NAME, Member())
    for module in [module for module in table if "." in module]:
        # An object of the same name hides the module, and has other attributes.
        parent, _, name = module.rpartition(".")
        if table[parent][name].is_object:
            table[module].setdefault(ANY_NAME, Member())
    for path, other in _LIMITED_BY.items():
        member, receiver = (table[owner][name] for owner, _, name in (path.rpartition("."), other.rpartition(".")))
        member.add(receiver)
        member.takes_any_keyword = False


def spell(name: str, member: Member) -> str:
    if member.takes_any_keyword or not member.has_signature:
        return name
    keywords = ",".join(sorted(filter(is_public, member.keywords)))
    return (
        f"{name}[{keywords}]"
        if member.is_native and not (member.is_python or member.is_object)
        else f"{name}({keywords})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    gc.disable()  # Searching the syntax trees for cycles would double the time.
    table = gather(RELEASES.split(), parser.parse_args().pythons)
    settle(table)
    blocks = []
    for owner, members in sorted(table.items()):
        words = " ".join(spell(*item) for item in sorted(members.items()))
        blocks.append("\n".join([owner, *textwrap.wrap(words, 120, break_long_words=False)]))
    TABLE.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
