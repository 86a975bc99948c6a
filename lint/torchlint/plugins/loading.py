"""Collects the rules of plugins, and notes the files that they came from."""

import inspect
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType

from torchlint import api
from torchlint.config.selection import RuleInfo
from torchlint.plugins.adapter import adapted, described
from torchlint.plugins.blame import explained, is_third_party
from torchlint.plugins.importing import modules_of, own_path
from torchlint.plugins.records import Loaded, Plugin, PluginError, state_of
from torchlint.plugins.unreached import unreached_rules
from torchlint.plugins.watching import files_of, fingerprint
from torchlint.visitors import UnsupportedRule

_Found = tuple[Plugin, type[api.Rule]]

_COPY = ", which is installed. If that is a copy, drop `--plugin`, uninstall it, or install it with `pip install -e`"


def load(plugins: Sequence[Plugin]) -> Loaded:
    started, imported_before = time.time_ns(), set(sys.modules)
    try:
        loaded = from_rules([(plugin, rule) for plugin in plugins for rule in _rules_of(plugin)])
    except PluginError as error:
        loaded = Loaded(error=error)
    imported = [sys.modules[name] for name in set(sys.modules) - imported_before]
    files = (inspect.getattr_static(module, "__file__", None) for module in imported)  # A lazy module stays unloaded.
    paths = {path for plugin in plugins if (top := own_path(plugin)) for path in files_of(top)}
    paths.update(file for file in files if isinstance(file, str) and is_third_party(file))
    loaded.states = {path: state_of(path) for path in sorted(paths)}
    loaded.fingerprint = fingerprint(loaded.states, started)
    return loaded


def from_rules(found: Iterable[_Found]) -> Loaded:
    """Raises `PluginError`."""
    rules, seen = {}, set()
    infos: dict[str, RuleInfo] = {}
    installed = set()
    for plugin, rule in found:
        if (identity := _identity(rule)) in seen:
            continue
        seen.add(identity)
        try:
            engine_rule = adapted(rule)
        except UnsupportedRule as error:
            raise plugin.failure(f"in `{rule.__name__}`, {error}") from None
        if other := infos.get(rule.code):
            clash = f"`{rule.__name__}` has the code {rule.code}, as has {other.name} of {other.plugin}"
            raise plugin.failure(clash + (_COPY if rule.code in installed and not plugin.is_installed else ""))
        if plugin.is_installed:
            installed.add(rule.code)
        rules[rule.code], infos[rule.code] = engine_rule, described(rule, plugin.name)
    return Loaded(dict(sorted(rules.items())), tuple(sorted(infos.values())))


def _rules_of(plugin: Plugin) -> list[type[api.Rule]]:
    try:
        modules = modules_of(plugin)
    except (Exception, SystemExit) as error:
        raise plugin.failure(explained(error)) from None
    if unreached := next(unreached_rules(modules[0]), None):
        file, folder = unreached
        raise plugin.failure(f"the rules in {file} are not loaded: add an `__init__.py` to {folder}")
    if rules := [rule for module in modules for rule in _rules_in(module) if not _is_base(rule)]:
        return rules
    raise plugin.failure("it has no subclass of `torchlint.api.Rule` with a `code`")


def _rules_in(module: ModuleType) -> Iterator[type[api.Rule]]:
    """Those that it imports too, as a package that gathers its rules in one module does."""
    return (member for member in vars(module).values() if inspect.isclass(member) and issubclass(member, api.Rule))


def _is_base(rule: type[api.Rule]) -> bool:
    """What rules share has no code, and is derived from, abstract or private."""
    is_shared = rule.__subclasses__() or inspect.isabstract(rule) or rule.__name__.startswith("_")
    return rule is api.Rule or (not hasattr(rule, "code") and bool(is_shared))


def _identity(rule: type[api.Rule]) -> tuple[str, str, str]:
    """One file may be imported twice: by its path, and as an installed module or by its neighbour."""
    file = getattr(sys.modules.get(rule.__module__), "__file__", None)
    return os.path.realpath(file) if file else rule.__module__, rule.__qualname__, str(getattr(rule, "code", ""))
