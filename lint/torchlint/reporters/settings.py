"""`--show-settings`, and the note on an assumed torch."""

import json
from collections.abc import Iterable
from pathlib import Path

from torchlint.config.options import TorchVersion
from torchlint.config.settings import Settings
from torchlint.knowledge.torch_api import NEWEST_TORCH
from torchlint.reporters.report import relative
from torchlint.reporters.terminal import printable


def show(path: str, settings: Settings, codes: Iterable[str], *, is_target_an_option: bool) -> str:
    """In the syntax of `torchlint.toml`. `codes` are the rules that are on for `path`."""
    ignores = (
        f"{_toml('!' * ignore.is_negated + ignore.patterns.written[0])} = {_toml(sorted(ignore.codes))}"
        for ignore in settings.per_file_ignores
    )
    bans = (f"{_toml(name)} = {_toml(message)}" for name, message in settings.banned_api)
    lines = [
        f"# Settings for {relative(path)}",
        f"# Settings file: {relative(str(settings.file)) if settings.file else 'none'}",
        f"target-torch = {_toml(_target(settings))}  # {_origin(settings, is_target_an_option)}",
        f"select = {_toml(sorted(codes))}",
        f"per-file-ignores = {{{', '.join(ignores)}}}",
        f"exclude = {_toml(settings.exclude.written)}",
        f"extend-exclude = {_toml([pattern for patterns in settings.extend_exclude for pattern in patterns.written])}",
        f"respect-gitignore = {_toml(settings.respect_gitignore)}",
        f"unsafe-fixes = {_toml(settings.unsafe_fixes)}",
        f"unfixable = {_toml(sorted(settings.unfixable))}",
        f"fail-on = {_toml(settings.fail_on)}",
        f"baseline = {_toml(settings.baseline)}" if settings.baseline else "# baseline: none",
        f"max-file-size = {settings.max_file_size}",
        f"cache-dir = {_toml(settings.cache_folder)}",
        f"src = {_toml(settings.src)}",
        f"module-bases = {_toml(sorted(settings.module_bases))}",
        f"capture-targets = {_toml(sorted(target.value for target in settings.capture_targets))}",
        f"banned-api = {{{', '.join(bans)}}}",
    ]
    return "".join(f"{printable(line)}\n" for line in lines)


def assumption(settings: Settings) -> str:
    return f"torch {_target(settings)} is assumed; set `target-torch` to the oldest that the project supports"


def _target(settings: Settings) -> str:
    return _version(settings.target_torch or min(settings.newest_torch or NEWEST_TORCH, NEWEST_TORCH))


def _origin(settings: Settings, is_an_option: bool) -> str:
    source = "--target-torch" if is_an_option else relative(str(settings.torch_source or settings.file))
    if settings.newest_torch:
        source += f", which allows up to {_version(settings.newest_torch)}"
    if settings.target_torch is None:
        return f"assumed from {source}" if settings.newest_torch else "assumed"
    return f"from {source}"


def _version(version: TorchVersion) -> str:
    return ".".join(map(str, version))


def _toml(value: object) -> str:
    """Strings, booleans and lists are written in TOML as they are in JSON."""
    return json.dumps(value, ensure_ascii=False, default=lambda path: relative(str(Path(path))))
