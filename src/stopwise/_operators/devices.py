"""Where the rows live: in NumPy arrays, or in another library's, on one of its devices.

Operators compute on X's device. Engines compute in NumPy, so only vectors cross between the two.
"""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any

import array_api_compat as compat
import numpy as np

from stopwise._memory import BLOCK_SIZE, Budget, blocks
from stopwise._threads import Item, Result, shares, thread_map
from stopwise._types import Matrix


class Device:
    """NumPy's memory, where blocks are cut to stay in cache, and are shared among threads."""

    name = "cpu"
    #: The number of values in a block, and the side of a square tile. Both are sized for the cache.
    block_size, tile = BLOCK_SIZE, 256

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

    def blocks(self, length: int, width: int) -> Iterator[slice]:
        """Cut `length` rows of `width` values each into blocks that suit this device."""
        return blocks(length, width, self.block_size)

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


class ArrayApiDevice(Device):
    """An array API library's memory. The library does its own threading, so none is added."""

    def __init__(self, array: Matrix) -> None:
        xp, handle = compat.array_namespace(array), compat.device(array)
        self.name = "cpu" if "cpu" in str(handle).lower() else str(handle)
        if self.name != "cpu":
            # A GPU finishes a small block before Python can send the next.
            self.block_size, self.tile = 32 * BLOCK_SIZE, 4096
        # Store the library's name, since neither a module nor a device array pickles portably.
        self._library, self._handle = xp.__name__, handle
        try:
            self.zeros(0)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The device {self.name} has no float64, which stopwise computes in. Move the "
                "arrays to the CPU, or to a CUDA device."
            ) from error

    @property
    def xp(self) -> Any:
        return import_module(self._library)

    def put(self, values: Any) -> Matrix:
        # torch takes neither read-only memory nor negative strides.
        return self.xp.asarray(np.array(values, order="C"), device=self._handle)

    def zeros(self, *shape: int) -> Matrix:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self._handle)

    def shares(self, length: int) -> list[slice]:
        return [slice(0, length)]

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], work: float
    ) -> list[Result]:
        return [task(item) for item in items]

    def budget(self, host: Budget) -> Budget:
        if not (self._library.endswith("torch") and self.name.startswith("cuda")):
            return host
        cuda, device = import_module("torch.cuda"), self._handle
        cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
        return host.on_device(cuda.mem_get_info(device)[0] + cached, self.name)


HOST = Device()


def is_on_device(X: Any) -> bool:
    """Say whether X is an array of another library that we can compute in, as torch's is."""
    if isinstance(X, np.ndarray | np.generic) or compat.is_dask_array(X):
        return False
    return compat.is_array_api_obj(X) and compat.is_writeable_array(X)


def device_of(X: Any) -> Device:
    """Return where X lives. Anything that is not on a device counts as NumPy's."""
    return ArrayApiDevice(X) if is_on_device(X) else HOST


def namespace(X: Any) -> Any:
    """Return X's array API namespace, or NumPy if X is not on a device."""
    return compat.array_namespace(X) if is_on_device(X) else np


def detached(X: Any) -> Any:
    """Detach a torch tensor from autograd, as fits and predictions are not differentiable."""
    return X.detach() if compat.is_torch_array(X) else X


def fetch(values: Any) -> Any:
    """Return an array on a device as a NumPy one, and anything else as it is."""
    if compat.is_torch_array(values):
        return values.numpy(force=True)  # before 2.9, torch's DLPack cannot change device
    if not is_on_device(values):
        return values
    # Callers write to the result, and NumPy 2.1 imports every DLPack array as read-only.
    return np.require(np.from_dlpack(values, device="cpu"), requirements="W")
