"""Lock files. Tools write them in a fixed layout and they run to megabytes, so they are searched rather than parsed."""

import re

from torchlint.workspace.declared_torch.folder import Folder
from torchlint.workspace.declared_torch.ranges import NAME, of_specifier
from torchlint.workspace.declared_torch.roles import Requirements, Role

_VERSION_BY_FILE = {
    r"(?:uv|poetry|pdm)\.lock|pylock(?:\.[^.]+)?\.toml": (
        r"""\nname = ["']torch["'] *\n(?:[\w-]+ = .*\n){0,9}?version = ["']([^"'\n]+)"""
    ),
    r"Pipfile\.lock": r'"torch":\s*\{[^{}]*?"version":\s*"([^"]+)',
    r"pixi\.lock|.*conda.*lock(?:\.ya?ml)?": rf"/{NAME}-(\d+\.\d+)",
    r"requirements.*\.lock": r"(?m)^torch(==\S+)",
}


def in_locks(folder: Folder) -> Requirements:
    for name in folder.names:
        for file, version in _VERSION_BY_FILE.items():
            if "lock" in name and re.fullmatch(file, name):
                pins = re.findall(version, folder.text(name))
                yield Role.LOCK, [of_specifier(pin)._replace(source=folder.path_of(name)) for pin in pins]
