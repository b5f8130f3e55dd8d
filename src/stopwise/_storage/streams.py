"""What a file keeps so that `partial_fit` can go on. The keys are part of the format."""

from dataclasses import asdict
from numbers import Integral
from typing import Any

from stopwise._data.chunks.assigner import FoldAssigner
from stopwise._data.chunks.moments import Moments
from stopwise._data.chunks.summary import FoldMoments, Parts
from stopwise._data.weights import WeightTotals
from stopwise._solve.chunks import Stream
from stopwise._solve.fit import Fit


def describe(stream: Stream) -> dict[str, Any]:
    """Return a stream's folds and moments as data for `encode`."""
    moments = stream.without_rows().moments
    assert moments
    return {
        "assigner": asdict(stream.assigner),
        "fold_params": [own if isinstance(own, Integral) else None for own in stream.fold_params],
        "parts": _describe_parts(moments.parts),
        "capped": moments.capped and _describe_parts(moments.capped),
        "n_rows": moments.n_rows,
        "weights": asdict(moments.weights),
    }


def restore(saved: dict[str, Any], fit: Fit) -> Stream:
    """Return the stream that `describe` was given, whose model so far is `fit`."""
    assigner = saved["assigner"] | {"groups_seen": tuple(saved["assigner"]["groups_seen"])}
    parts = _parts(saved["parts"]), saved["capped"] and _parts(saved["capped"])
    totals = saved["n_rows"], WeightTotals(**saved["weights"])
    moments = FoldMoments(*parts, *totals, fit.target_shape, fit.dtype, None)
    return Stream(fit.schema, FoldAssigner(**assigner), tuple(saved["fold_params"]), None, moments)


def _describe_parts(parts: Parts) -> dict[int, Any]:
    return {label: vars(moments) for label, moments in parts.items()}


def _parts(saved: dict[int, Any]) -> Parts:
    return {label: Moments(**fields) for label, fields in saved.items()}
