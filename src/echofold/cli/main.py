"""The `echofold` command."""

import signal
import sys
from typing import Annotated

import typer

import echofold
from echofold.cli import cancel, demo, live, train
from echofold.cli.console import say
from echofold.errors import EchofoldError

app = typer.Typer(
    help="Let a device listen while it speaks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(cancel.cancel)
app.command()(demo.demo)
app.command()(live.live)
app.add_typer(train.app, name="train")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"echofold {echofold.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    # An exception in place of sudden death, so that unfinished outputs are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="echofold")
    except (EchofoldError, OSError) as error:
        say(f"echofold: {error}")
        sys.exit(1)
