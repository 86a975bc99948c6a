"""The plugins that this process runs. Without any, importing and asking this package loads no libcst.

Code is loaded only from the environment's entry points and from the command line, and never on the word of a setting.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from torchlint.plugins.finding import installed, named_by
from torchlint.plugins.records import Loaded, Plugin, PluginCrash, PluginError, State, have_changed

__all__ = [
    "Loaded",
    "PluginCrash",
    "PluginError",
    "State",
    "follow",
    "have_changed",
    "loaded",
    "names",
    "paths",
    "use",
    "using",
]

_NONE = Loaded()

_paths: tuple[str, ...] = ()
_loaded: Loaded | None = None


def use(paths: Iterable[str], instead: Loaded | None = None) -> None:
    """Run the plugins at these absolute paths beside the installed ones, or else only those of `instead`."""
    global _paths, _loaded
    _paths, _loaded = tuple(paths), instead


@contextmanager
def using(paths: Iterable[str], instead: Loaded | None = None) -> Iterator[None]:
    """Like `use`, for a while."""
    before = _paths, _loaded
    use(paths, instead)
    try:
        yield
    finally:
        use(*before)


def paths() -> tuple[str, ...]:
    """What another process must `use` to run the same plugins."""
    return _paths


def names() -> list[str]:
    """Of those that a worker runs. Asking loads none."""
    with suppress(PluginError):
        return [plugin.name for plugin in _found()]
    return []


def follow(paths: Iterable[str], fingerprint: str) -> None:
    """In a worker, run the plugins of the process that started it. Their results go into the cache as that one's."""
    if _loaded is None:  # A forked worker has them already.
        use(paths)
        loaded().fingerprint = fingerprint


def loaded() -> Loaded:
    """Loads them on first use. A failure is in the answer, so that a server can watch the files for its repair."""
    global _loaded
    if _loaded is None:
        _loaded = _load()
    return _loaded


def _found() -> list[Plugin]:
    return [*installed(), *map(named_by, _paths)]


def _load() -> Loaded:
    try:
        plugins = _found()
    except PluginError as error:
        return Loaded(error=error)
    if not plugins:
        return _NONE
    from torchlint.plugins.loading import load

    return load(plugins)
