"""A plugin, some code that it reports, and the traces of an installation."""

import os

PLUGIN = '''\
import libcst as cst
from torchlint.api import Rule


class NoPrintInForward(Rule):
    """A `print` that runs on every forward pass."""

    code = "ACME001"

    def visit_Call(self, node: cst.Call) -> None:
        if self.model.call_to(node, "builtins.print") and self.model.in_forward(node):
            self.report(node, "`print` runs on every forward pass")
'''
FIXING_PLUGIN = PLUGIN.replace("import Rule", "import Fix, Rule").replace(
    'pass")', 'pass", Fix.safe("Remove it", self.edit.delete(node)))'
)
NET = """\
import torch

class Net(torch.nn.Module):
    def forward(self, x):
        print(x)
        return x

print("loaded")
"""
REPORTED = ["net.py:5 ACME001"]


def metadata(folder, value, name="acme_rules-1.0.dist-info"):
    """The files that an installer leaves in `folder` for a package with this entry point."""
    return {
        f"{folder}/{name}/METADATA": "Metadata-Version: 2.1\nName: acme-rules\nVersion: 1.0\n",
        f"{folder}/{name}/entry_points.txt": f"[torchlint.rules]\nacme = {value}\n",
    }


def importable(*folders):
    """The environment variable that adds them to the path."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, (*folders, os.environ.get("PYTHONPATH"))))}
