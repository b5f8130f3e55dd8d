"""Spreading NumPy work over the cores where BLAS would not: thin, sparse or elementwise."""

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
#: The operations that a loss spends on one prediction, with its exponential.
ELEMENTWISE = 20
# BLAS's thread limit may belong to the process, so only one caller at a time may lower it.
_in_use = threading.Lock()
_holder = threading.local()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Keep threads between calls, as a product takes milliseconds. A fork needs its own."""
    return ThreadPoolExecutor(workers, thread_name_prefix="stopwise")


def n_threads() -> int:
    """Return the threads that BLAS may use, so that the user's limits on it bind us too."""
    if held := getattr(_holder, "n_threads", 0):
        return int(held)
    # Apple's Accelerate is not among the libraries that say.
    limits = [pool.num_threads for pool in _blas().lib_controllers]
    return int(min(limits or [os.cpu_count() or 1]))


def shares(length: int) -> list[slice]:
    """Cut `range(length)` into one slice for each thread."""
    return even_blocks(length, n_threads())


@contextmanager
def blas_held() -> Iterator[bool]:
    """Keep BLAS to one thread and leave its others to `thread_map`. Yield whether that was done.

    BLAS's threads spin for a while after each product, so a loop that alternates between theirs
    and ours runs faster on ours alone.
    """
    if (is_held := bool(getattr(_holder, "n_threads", 0))) or not _in_use.acquire(blocking=False):
        yield is_held
        return
    try:
        _holder.n_threads = n_threads()
        with _blas().limit(limits=1):
            yield True
    finally:
        _holder.n_threads = 0
        _in_use.release()


def thread_map(task: Callable[[Item], Result], items: Iterable[Item], work: float) -> list[Result]:
    """Map `task` over `items` in order, in threads if `work` operations in all justify them."""

    def held(item: Item) -> Result:
        # MKL's limit, and that of OpenBLAS on OpenMP, is each thread's own.
        if not getattr(_holder, "is_worker", False):
            _holder.is_worker = True
            _blas().limit(limits=1)
        return task(item)

    items = list(items)
    if work >= _WORTH_THREADS and len(items) > 1 and (workers := n_threads()) > 1:
        with blas_held() as is_held:
            if is_held:
                return list(_pool(os.getpid(), workers).map(held, items))
    return [task(item) for item in items]
