"""`torchlint server`."""

import os
import sys

import click

from torchlint.cli.plugin_option import plugin_option


@click.command()
@click.option("--stdio", is_flag=True, expose_value=False, help="Changes nothing: there is no other transport.")
@click.option("--clientProcessId", hidden=True, expose_value=False)  # The editor's end shows as the end of the input.
@plugin_option
@click.pass_context
def server(ctx: click.Context) -> None:
    """Run the language server, for an editor.

    It speaks the Language Server Protocol on standard input and output.
    """
    from torchlint.lsp.process import Worker, take_standard_streams

    if os.isatty(0):
        click.echo("torchlint server is meant to be started by an editor. Press Ctrl-D to leave.", sys.stderr)
    streams = take_standard_streams()
    with Worker() as worker:
        from torchlint.lsp.server import Server  # pygls loads here while the worker loads libcst.

        ctx.exit(Server(worker).serve(*streams))
