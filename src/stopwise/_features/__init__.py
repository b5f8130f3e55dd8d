"""Feature maps: the space in which a model is linear. Each kind is one file."""

from collections.abc import Mapping
from typing import Any

from stopwise._checks import check_count, check_number, check_option
from stopwise._features.base import FeatureMap
from stopwise._features.kernel import Kernel, Precomputed
from stopwise._features.nystrom import Nystrom
from stopwise._operators.kernels import KERNELS


def kernel_map(kernel: Any, gamma: Any, params: Any, n_centers: Any) -> FeatureMap:
    """Check a kernel estimator's parameters, and return the feature map that they describe."""
    if not callable(kernel):
        check_option("kernel, if not a function,", kernel, [*KERNELS, "precomputed"])
    if callable(kernel) or kernel in ("linear", "precomputed"):
        gamma = None
    elif not (isinstance(gamma, str) and gamma in ("scale", "search")):
        check_number("gamma, if not 'scale' or 'search',", gamma, above=0)
        gamma = float(gamma)
    if not isinstance(params, Mapping | None):
        raise ValueError(f"kernel_params must be a dict or None; got {params!r}.")
    is_auto = isinstance(n_centers, str) and n_centers == "auto"
    if not (n_centers is None or is_auto):
        check_count("n_centers, if not 'auto' or None,", n_centers)
    if kernel == "precomputed":
        if params:
            raise ValueError("kernel='precomputed' takes no kernel_params.")
        if not (n_centers is None or is_auto):
            raise ValueError("kernel='precomputed' is exact. Leave n_centers at 'auto'.")
        return Precomputed()
    if n_centers is None:
        return Kernel(kernel, gamma, dict(params or {}))
    return Nystrom(kernel, gamma, dict(params or {}), n_centres=None if is_auto else int(n_centers))
