"""Messages and progress bars. They go to standard error, which leaves standard output for data."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

Show = Callable[[str, float], None]  # what is being done, and the share of it that is finished


def printable(text: str) -> str:
    """One line, with control characters spelled out: a file name must not steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """To standard output, in columns."""

    def cell(value: object) -> str:
        text = "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
        return printable(text)

    lines = [list(map(cell, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.rjust, line, widths)))


@contextmanager
def progress_bar() -> Iterator[Show]:
    """Gives `show(what, share)`. The bar appears only on a terminal, and leaves no trace."""
    if not sys.stderr.isatty():
        yield lambda what, share: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)

        def show(what: str, share: float) -> None:
            if share < bar.tasks[0].completed:
                bar.reset(task)
            bar.update(task, description=printable(what), completed=share)

        yield show
