import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.lsp.editor import MODEL

HERE = Path(__file__).parent


@pytest.mark.skipif(not shutil.which("nvim") and not os.environ.get("CI"), reason="Neovim is not installed")
def test_neovim_shows_a_finding_and_applies_its_fix(project):
    manual = (HERE.parents[1] / "docs/editors.md").read_text("utf-8")
    (project / "setup.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL).group(1))
    text = "\f\r\n" + MODEL.replace("mask = ", 'face = "😀é"; mask = ').replace("\n", "\r\n")
    (project / "net.py").write_bytes(text.encode())
    environment = {
        **os.environ,
        **{f"XDG_{kind}_HOME": str(project / "home") for kind in ("CACHE", "CONFIG", "DATA", "STATE")},
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "DOCUMENTED_SETUP": str(project / "setup.lua"),
        "SCRIPT": str(HERE / "neovim.lua"),
    }
    command = ["nvim", "--headless", "--clean", "-n", "-c", "lua dofile(vim.env.SCRIPT)"]

    ran = subprocess.run(command, cwd=project, env=environment, input="", capture_output=True, text=True, timeout=150)

    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout) == {"count": 1, "code": "TL202", "underlined": "torch.ones(3)"}
    assert (project / "net.py").read_bytes() == text.replace("(3)", "(3, device=x.device)").encode()
