"""The same fits on NumPy arrays and on CUDA tensors."""

import statistics
import time
from importlib.util import find_spec

import numpy as np
from sklearn.base import clone

from benchmarks import datasets
from stopwise import KernelStopClassifier, KernelStopRegressor, StopClassifier, StopRegressor

HEADER = ("Workload", "Engine", "NumPy (s)", "CUDA (s)", "Times faster", "Largest difference")


def device_name():
    """Return the name of the CUDA device, if there is one."""
    if not find_spec("torch"):
        return None
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def rows(repeats):
    """Yield a table row for each workload."""
    import torch

    for title, model, data in _workloads():
        on_host, host_seconds = _fitted(model, data.X, data.y, repeats=1)
        on_gpu, seconds = _fitted(model, torch.tensor(data.X, device="cuda"), data.y, repeats)
        expected, actual = (
            getattr(fit, "decision_function", fit.predict)(data.X_test) for fit in (on_host, on_gpu)
        )
        difference = np.abs(actual - expected).max() / expected.std()
        times = f"{host_seconds:.3g}", f"{seconds:.3g}", f"{host_seconds / seconds:.1f}"
        yield title, on_gpu.engine_, *times, f"{difference:.0e}"


def _workloads():
    yield "200,000 × 2,000", StopRegressor(), datasets.dense(200_000, 2_000)
    yield "RBF, 20,000 rows, exact", KernelStopRegressor(), datasets.wavy(20_000)
    yield "RBF, 200,000 rows, 2,000 centres", KernelStopRegressor(), datasets.wavy(200_000)
    yield "Ten classes, 50,000 × 2,048", StopClassifier(), datasets.ten_classes(50_000, 2_048, 1, 0)
    data = datasets.wavy(15_000)
    yield "RBF, two classes, 15,000 rows", KernelStopClassifier(), data._replace(y=data.y > 0)


def _fitted(model, X, y, repeats):
    """Return the model, and the median time of a fit. Its results wait for the device."""
    model, times = clone(model), []
    for _ in range(repeats):
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
    return model, statistics.median(times)
