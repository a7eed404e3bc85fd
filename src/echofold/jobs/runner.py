"""One function over many inputs: here, on local processes, or on a Dask cluster.

The function and its inputs are pickled, so it must be importable (`functools.partial` is fine).
"""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any, Generic, TypeVar, cast

from echofold.errors import EchofoldError
from echofold.extras import optional

Item = TypeVar("Item")
Value = TypeVar("Value")

_CLUSTER_BACKLOG = 4096  # tasks handed to the scheduler at a time
_CONNECT_S = 10


@dataclass(frozen=True)
class Outcome(Generic[Item, Value]):
    index: int  # of the item
    item: Item
    value: Value | None = None
    error: str | None = None


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(
    function: Callable[[Item], Value],
    items: Iterable[Item],
    *,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Iterator[Outcome[Item, Value]]:
    """An outcome for each item, as they finish. A failure or a killed worker stops no other item.

    `jobs` is the number of local processes: all cores by default, and this process itself for 1.
    `cluster` is the address of a Dask scheduler, whose workers must see the same files.
    """
    tasks = list(enumerate(items))
    workers = min(jobs or cores(), len(tasks))
    if cluster and tasks:
        with _connect(cluster) as client, _shut(client.get_executor(pure=False)) as executor:
            yield from _drain(executor, function, iter(tasks), _CLUSTER_BACKLOG, None)
    elif workers <= 1:
        yield from (Outcome(index, item, *_attempt(function, item)) for index, item in tasks)
    else:
        yield from _on_processes(function, iter(tasks), workers)


def results(
    function: Callable[[Item], Value],
    items: Iterable[Item],
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> list[Value]:
    """Like `run`, but the values in the order of the items. The first failure is raised."""
    items, values = list(items), {}
    for outcome in run(function, items, jobs=jobs, cluster=cluster):
        if outcome.error is not None:
            raise EchofoldError(outcome.error)
        values[outcome.index] = cast(Value, outcome.value)
        progress(len(values) / len(items))
    return [values[index] for index in range(len(items))]


def _attempt(function: Callable[[Item], Value], item: Item) -> tuple[Value | None, str | None]:
    try:
        return function(item), None
    except (EchofoldError, OSError) as error:
        return None, str(error)
    except Exception as error:
        return None, repr(error)


def _on_processes(
    function: Callable[[Item], Value], tasks: Iterator[tuple[int, Item]], workers: int
) -> Iterator[Outcome[Item, Value]]:
    while True:
        suspects: list[tuple[int, Item]] = []
        with _pool(workers) as pool:
            yield from _drain(pool, function, tasks, 2 * workers, suspects)
        if not suspects:
            return
        # One death fails all that the pool held. Alone, only the item that caused it fails again.
        for task in suspects:
            with _pool(1) as pool:
                yield from _drain(pool, function, iter([task]), 1, None)


def _drain(
    executor: futures.Executor,
    function: Callable[[Item], Value],
    tasks: Iterator[tuple[int, Item]],
    backlog: int,
    suspects: list[tuple[int, Item]] | None,
) -> Iterator[Outcome[Item, Value]]:
    """With a list of `suspects`, a broken pool ends the run, and what it held goes there."""
    running: dict[futures.Future[Any], tuple[int, Item]] = {}
    while True:
        for task in itertools.islice(tasks, 0 if suspects else backlog - len(running)):
            try:
                running[executor.submit(_attempt, function, task[1])] = task
            except futures.BrokenExecutor:
                cast(list[Any], suspects).append(task)
        if not running:
            return
        for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
            task, error = running.pop(future), future.exception()
            if error is None:
                yield Outcome(*task, *future.result())
            elif suspects is not None and isinstance(error, futures.BrokenExecutor):
                suspects.append(task)
            else:
                yield Outcome(*task, error=f"its worker failed: {error}")


def _pool(workers: int) -> Any:
    threads = max(cores() // workers, 1)
    return _shut(futures.ProcessPoolExecutor(workers, get_context("spawn"), _limit, (threads,)))


def _limit(threads: int) -> None:
    """Or each worker's libraries would start a thread for every core."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, str(threads))


@contextmanager
def _shut(executor: futures.Executor) -> Iterator[futures.Executor]:
    """On an interrupt, work that has not started is dropped."""
    try:
        yield executor
    finally:
        if isinstance(executor, futures.ProcessPoolExecutor):
            executor.shutdown(cancel_futures=True)
        else:
            executor.shutdown(wait=False)


def _connect(address: str) -> Any:
    distributed = optional("distributed", "cluster", "running on a cluster")
    try:
        return distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EchofoldError(f"cannot reach a Dask scheduler at {address}: {error}") from error
