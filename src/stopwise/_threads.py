"""A thread pool for the work that BLAS does not parallelise: narrow, sparse or elementwise."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from stopwise._memory import even_blocks

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many operations, waking threads costs more than it saves.
_WORTH_THREADS = 2_000_000
#: About how many operations a loss takes for each prediction, counting its exponential.
ELEMENTWISE = 20
# BLAS's thread limit may be process-wide, so only one caller at a time may lower it.
_in_use = threading.Lock()
_local = threading.local()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Reuse threads, since tasks take only milliseconds. `process` gives a fork its own pool."""
    return ThreadPoolExecutor(workers, thread_name_prefix="stopwise")


def n_threads() -> int:
    """Return the threads that BLAS may use, so that the user's limit on BLAS applies here too."""
    if saved := getattr(_local, "n_threads", 0):
        return int(saved)
    # threadpoolctl does not list Apple's Accelerate, so fall back on the number of cores.
    limits = [pool.num_threads for pool in _blas().lib_controllers]
    return int(min(limits or [os.cpu_count() or 1]))


def shares(length: int) -> list[slice]:
    """Cut `range(length)` into one slice for each thread."""
    return even_blocks(length, n_threads())


@contextmanager
def blas_held() -> Iterator[bool]:
    """Limit BLAS to one thread, freeing the cores for `thread_map`. Yield whether that succeeded.

    BLAS's threads busy-wait after each product, and would compete with the pool's threads.
    """
    if (is_held := bool(getattr(_local, "n_threads", 0))) or not _in_use.acquire(blocking=False):
        yield is_held
        return
    try:
        _local.n_threads = n_threads()
        with _blas().limit(limits=1):
            yield True
    finally:
        _local.n_threads = 0
        _in_use.release()


def thread_map(
    task: Callable[[Item], Result], items: Iterable[Item], work: float = math.inf
) -> list[Result]:
    """Map `task` over `items` in order. Use threads if `work`, the total operations, is large.

    A task may call this too. Its thread then shares the inner items with any that are idle.
    """
    items = list(items)
    if work < _WORTH_THREADS or len(items) < 2 or (workers := n_threads()) < 2:
        return [task(item) for item in items]

    def limited(item: Item) -> Result:
        # In MKL, and in OpenBLAS built with OpenMP, the limit must be set in each thread.
        if not getattr(_local, "is_worker", False):
            _local.is_worker, _local.n_threads = True, workers
            _blas().limit(limits=1)
        return task(item)

    with blas_held() as is_held:
        if not is_held:
            return [task(item) for item in items]
        pool = _pool(os.getpid(), workers)
        if not getattr(_local, "is_worker", False):
            return list(pool.map(limited, items))
        # Waiting for an item that has not started could leave every thread waiting.
        futures = [pool.submit(limited, item) for item in items]
        try:
            own = {index: task(items[index]) for index, each in enumerate(futures) if each.cancel()}
            return [
                own[index] if index in own else each.result() for index, each in enumerate(futures)
            ]
        finally:
            for each in futures:
                each.cancel()
