"""Print, as JSON, the names that the installed torch has once all of it is imported. Python 3.7 runs it too."""

import contextlib
import importlib
import json
import sys
from pathlib import Path

import torch

# These are no part of the library, and importing them may run them.
_SKIPPED = ("torch.for_onnx", "torch.utils.data.datapipes.gen_pyi")


def main():
    root = Path(torch.__file__).parent
    with contextlib.redirect_stdout(sys.stderr):
        for file in sorted(root.rglob("*.py")):
            module = ".".join(file.relative_to(root.parent).with_suffix("").parts).replace(".__init__", "")
            if "._" not in module and not module.startswith(_SKIPPED):
                with contextlib.suppress(Exception):  # It needs another package, or is broken in this release.
                    importlib.import_module(module)
    modules = {name: module for name, module in sys.modules.items() if name.split(".")[0] == "torch"}
    owners = {**modules, "Tensor": torch.Tensor, "Module": torch.nn.Module}
    names = {name: dir(owner) for name, owner in owners.items()}
    json.dump({"version": torch.__version__, "folder": str(root.parent), "names": names}, sys.stdout)


if __name__ == "__main__":
    main()
