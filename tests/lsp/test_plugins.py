import sys

import pytest
import pytest_lsp
from lsprotocol import types

from tests.command import write
from tests.lsp.editor import STRING_IDENTITY, Editor, codes
from tests.plugins.samples import FIXING_PLUGIN, NET

pytestmark = pytest.mark.asyncio(loop_scope="session")

NOISY = (
    FIXING_PLUGIN.replace("        if self", "        os.write(1, b'visiting')\n        if self")
    + "import os; print(1)"
)


async def test_a_plugin_is_run_blamed_and_followed_as_it_changes(scratch):
    write({"rules/printing.py": NOISY})
    command = [sys.executable, "-m", "torchlint", "server", "--plugin", "rules"]
    editor = await pytest_lsp.ClientServerConfig(command, client_factory=Editor).start()
    try:
        await editor.begin(types.ClientCapabilities(), scratch)
        uri = editor.open(scratch / "net.py", NET + STRING_IDENTITY)
        assert codes(await editor.shown(uri)) == ["ACME001", "TL401"]
        assert "From the plugin rules." in (await editor.hover(uri, "print(x)")).contents.value
        (fix_all,) = await editor.actions(uri, only=["source.fixAll"])
        assert "print(x)" not in editor.after(fix_all)[uri]

        write({"rules/other.py": "import missing"})
        await editor.comes_to_show(uri)
        (shown,) = editor.messages
        assert "cannot load the plugin rules: ModuleNotFoundError" in shown.message

        write({"rules/other.py": "", "rules/printing.py": NOISY.replace("self.edit.", "self.editor.")})
        await editor.comes_to_show(uri, "TL401")
        (logged,) = editor.log_messages
        assert logged.message.endswith("This is a fault in the plugin rules")
        await editor.shutdown_session()
    finally:
        await editor.stop()
