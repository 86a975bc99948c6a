"""Starts the worker as a script, without putting any of torchlint's folders on the import path."""

import sys

if __name__ == "__main__":
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # this folder, whose files would hide the user's modules
    if sys.version_info < (3, 10):  # noqa: UP036 (`--python` may name any interpreter)
        sys.exit("the probe needs Python 3.10 or later")

    import importlib
    import importlib.util
    from pathlib import Path

    spec = importlib.util.spec_from_file_location("_torchlint_probe", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{spec.name}.worker.serve").serve()
