"""The `echofold` command."""

import importlib
import pkgutil
import signal
import sys
from types import ModuleType
from typing import Annotated

import typer

import echofold
from echofold.cli import commands
from echofold.cli.console import say
from echofold.errors import EchofoldError


def _group(package: ModuleType, summary: str | None) -> typer.Typer:
    group = typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for found in pkgutil.iter_modules(package.__path__):
        module = importlib.import_module(f"{package.__name__}.{found.name}")
        if found.ispkg:
            group.add_typer(_group(module, module.__doc__), name=found.name)
        else:
            group.command()(getattr(module, found.name))
    return group


app = _group(commands, "Let a device listen while it speaks.")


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
    except MemoryError as error:
        say(f"echofold: there is not enough memory. {error}")
        sys.exit(1)
