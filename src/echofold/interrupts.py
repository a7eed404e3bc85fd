"""Ctrl-C as the way to end a recording, which cannot be made again and so must be kept."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def as_stop_request() -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM only sets the event. A second one acts as usual."""
    stop = threading.Event()

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        stop.set()
        restore()

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        restore()
