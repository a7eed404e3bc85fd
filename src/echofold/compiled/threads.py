"""Keeps a stream's many small matrix products on the thread that calls it.

NumPy, SciPy and PyTorch each have a pool of threads that spin while they wait. On a busy machine
those make such products a hundred times slower, and on an idle one they gain nothing.
"""

import contextlib
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController


class OneThread:
    """`with one_thread():` limits the libraries that were loaded when this was made."""

    # A BLAS limit holds for the whole process, so only the last stream to leave may lift it.
    _lock, _inside, _limits = threading.Lock(), 0, contextlib.ExitStack()

    def __init__(self) -> None:
        loaded = ThreadpoolController()
        self._blas, self._openmp = (loaded.select(user_api=api) for api in ("blas", "openmp"))

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not OneThread._inside:
                self._limits.enter_context(self._blas.limit(limits=1))
            OneThread._inside += 1
        try:
            with self._openmp.limit(limits=1):
                yield
        finally:
            with self._lock:
                OneThread._inside -= 1
                if not OneThread._inside:
                    self._limits.close()
