import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.command import read, write
from tests.lsp.editor import MODEL
from tests.plugins.samples import NET, PLUGIN, importable, metadata

HERE = Path(__file__).parent


pytestmark = pytest.mark.skipif(not shutil.which("nvim") and not os.environ.get("CI"), reason="Neovim is not installed")


def neovim(project, *options, **variables):
    """What `neovim.lua` sees in net.py, with the documented set-up and these options for the server."""
    manual = (HERE.parents[1] / "docs/editors.md").read_text("utf-8")
    setup = re.search(r"```lua\n(.*?)```", manual, re.DOTALL).group(1)
    (project / "setup.lua").write_text(setup.replace('"server"', ", ".join(map(json.dumps, ("server", *options)))))
    environment = {
        **os.environ,
        **{f"XDG_{kind}_HOME": str(project / "home") for kind in ("CACHE", "CONFIG", "DATA", "STATE")},
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "DOCUMENTED_SETUP": str(project / "setup.lua"),
        "SERVER_COMMAND": json.dumps(["torchlint", "server", *options]),
        "SCRIPT": str(HERE / "neovim.lua"),
        **variables,
    }
    command = ["nvim", "--headless", "--clean", "-n", "-c", "lua dofile(vim.env.SCRIPT)"]
    ran = subprocess.run(command, cwd=project, env=environment, input="", capture_output=True, text=True, timeout=150)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_neovim_shows_a_finding_and_applies_its_fix(project):
    text = "\f\r\n" + MODEL.replace("mask = ", 'face = "😀é"; mask = ').replace("\n", "\r\n")
    (project / "net.py").write_bytes(text.encode())
    seen = neovim(project)
    assert seen == {"count": 1, "code": "TL202", "underlined": "torch.ones(3)", "hover": "# missing-device (TL202)"}
    assert (project / "net.py").read_bytes() == text.replace("(3)", "(3, device=x.device)").encode()


@pytest.mark.parametrize("is_installed", [False, True])
def test_neovim_shows_a_plugins_finding(scratch, is_installed):
    write({"net.py": NET, "site/acme_rules.py": PLUGIN, **metadata("site", "acme_rules")})
    seen = neovim(scratch, **importable("site")) if is_installed else neovim(scratch, "--plugin", "site/acme_rules.py")
    assert seen == {"count": 1, "code": "ACME001", "underlined": "print(x)", "hover": "# no-print-in-forward (ACME001)"}
    assert "print(x)  # torchlint: ignore[ACME001]" in read("net.py")
