import sys

import pytest


@pytest.fixture(autouse=True)
def forget_plugins(scratch):
    """Most runs are in this process, which would keep one test's `acme_rules` for the next."""
    yield
    for name, module in list(sys.modules.items()):
        if name.startswith(("acme", "_torchlint_plugin")) or str(vars(module).get("__file__")).startswith(str(scratch)):
            del sys.modules[name]
