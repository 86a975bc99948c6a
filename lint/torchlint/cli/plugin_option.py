"""`--plugin`, which several commands take."""

import os

import click

from torchlint import plugins


def _use_plugins(ctx: click.Context, param: click.Parameter, paths: tuple[str, ...]) -> None:
    ctx.with_resource(plugins.using(dict.fromkeys(map(os.path.abspath, paths))))


plugin_option = click.option(
    "--plugin",
    type=click.Path(exists=True),
    metavar="PATH",
    multiple=True,
    expose_value=False,
    callback=_use_plugins,
    help="Load your own rules from this file or folder.",
)
