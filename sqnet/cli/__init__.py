"""The command line. Each module here holds one command, a thin call into the Python API."""

import importlib
import logging
import signal
import sys

import typer

from sqnet.graph.errors import InputError, SqnetError
from sqnet.support.progress import log

#: In the order that a user meets them.
COMMANDS = (
    *("train", "generate", "verify", "predict", "evaluate"),
    *("synth", "sweep", "weights", "reproduce", "doctor"),
)

app = typer.Typer(
    help="Turn small neural networks into Verilog, and check it bit for bit. Not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    app.command(name)(importlib.import_module(f"sqnet.cli.{name}").command)


def main() -> None:
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # A cancelled job then unwinds as Ctrl-C does, and removes its temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="sqnet")
    except (SqnetError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(getattr(error, "exit_status", InputError.exit_status))
