"""Where the rows live: in NumPy arrays, or in another library's, on one of its devices.

Operators work on X where it is. Engines work in NumPy, so only vectors cross between the two.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import array_api_compat as compat
import numpy as np

from stopwise._memory import BLOCK_SIZE, Budget, blocks
from stopwise._threads import Item, Result, shares, thread_map
from stopwise._types import Matrix


class Place:
    """NumPy's memory, where blocks are cut to stay in cache, and are shared among threads."""

    name = "cpu"
    #: Blocks here hold this many times as many values as NumPy's.
    scale = 1

    @property
    def xp(self) -> Any:
        """The namespace of functions on arrays here."""
        return np

    def put(self, values: Any) -> Matrix:
        """Return NumPy values as an array here."""
        return values

    def zeros(self, *shape: int) -> Matrix:
        """Return float64 zeros here."""
        return np.zeros(shape)

    def blocks(self, length: int, width: int, size: int = BLOCK_SIZE) -> Iterator[slice]:
        """Cut `length` rows of `width` values each into blocks that suit this place."""
        return blocks(length, width, self.scale * size)

    def shares(self, length: int) -> list[slice]:
        """Cut `range(length)` into one slice for each thread."""
        return shares(length)

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], work: float
    ) -> list[Result]:
        """Map `task` over `items` in order, in threads if `work` operations justify them."""
        return thread_map(task, items, work)

    def budget(self, host: Budget) -> Budget:
        """Return what may be allocated here, given what may be in NumPy's memory."""
        return host


class Device(Place):
    """Another library's memory. That library spreads each operation over its own cores."""

    def __init__(self, array: Matrix) -> None:
        xp, device = compat.array_namespace(array), compat.device(array)
        self.name = "cpu" if "cpu" in str(device).lower() else str(device)
        # A GPU finishes a small block before Python can send the next.
        self.scale = 1 if self.name == "cpu" else 64
        try:
            # An array pickles, and a namespace does not.
            self._empty = xp.zeros(0, dtype=xp.float64, device=device)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The device {self.name} has no float64, which stopwise computes in. Move the "
                "arrays to the CPU, or to a CUDA device."
            ) from error

    @property
    def xp(self) -> Any:
        """The namespace of functions on arrays here."""
        return compat.array_namespace(self._empty)

    def put(self, values: Any) -> Matrix:
        """Return NumPy values as an array here."""
        # torch takes neither read-only memory nor negative strides.
        return self.xp.asarray(np.array(values, order="C"), device=compat.device(self._empty))

    def zeros(self, *shape: int) -> Matrix:
        """Return float64 zeros here."""
        return self.xp.zeros(shape, dtype=self.xp.float64, device=compat.device(self._empty))

    def shares(self, length: int) -> list[slice]:
        """Return all of `range(length)`."""
        return [slice(0, length)]

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], work: float
    ) -> list[Result]:
        """Map `task` over `items` in order."""
        return [task(item) for item in items]

    def budget(self, host: Budget) -> Budget:
        """Return what may be allocated here, given what may be in NumPy's memory."""
        if not getattr(self._empty, "is_cuda", False):
            return host
        import torch

        cuda, device = torch.cuda, self._empty.device
        cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
        return host.on_device(cuda.mem_get_info(device)[0] + cached, self.name)


HOST = Place()


def is_on_device(X: Any) -> bool:
    """Say whether X is an array of another library that we can compute in, as torch's is."""
    if isinstance(X, np.ndarray | np.generic) or compat.is_dask_array(X):
        return False
    return compat.is_array_api_obj(X) and compat.is_writeable_array(X)


def place_of(X: Any) -> Place:
    """Return where X lives. Anything that is not on a device counts as NumPy's."""
    return Device(X) if is_on_device(X) else HOST


def namespace(X: Any) -> Any:
    """Return the functions that suit X."""
    return compat.array_namespace(X) if is_on_device(X) else np


def detached(X: Any) -> Any:
    """Return X without any record of gradients, which no fit or prediction extends."""
    return X.detach() if compat.is_torch_array(X) else X


def fetch(values: Any) -> Any:
    """Return an array on a device as a NumPy one, and anything else as it is."""
    return np.from_dlpack(detached(values), device="cpu") if is_on_device(values) else values
