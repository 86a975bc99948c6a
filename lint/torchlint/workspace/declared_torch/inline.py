"""The dependencies that a script lists in a comment at its top, as PEP 723 describes."""

import os
import re

from torchlint.source.encodings import decode_settings
from torchlint.workspace.declared_torch.ranges import TorchRange, covering, of_requirements

_HEAD_SIZE = 8192
_BLOCK = re.compile(r"^# /// script\r?\n((?:#.*\n)*?)# ///\r?$", re.MULTILINE)


def in_script(path: str) -> TorchRange:
    if not os.path.isfile(path):
        return TorchRange()
    try:
        with open(path, "rb", buffering=0) as file:
            head = file.read(_HEAD_SIZE)
    except OSError:
        return TorchRange()
    if b"# /// script" not in head or not (block := _BLOCK.search(decode_settings(head))):
        return TorchRange()
    import tomli

    try:
        metadata = tomli.loads(re.sub("(?m)^#", "", block[1]))
    except (ValueError, RecursionError):
        return TorchRange()
    return covering(of_requirements(metadata.get("dependencies"), path))
