"""The command's encoding of a table as plain data, and back."""

from dataclasses import asdict
from typing import Any

from stopwise._estimators.base import BaseStopEstimator
from stopwise._tables.encoders import Category, Clock, Date, Encoder, Number
from stopwise._tables.model import Origin, TableModel

_ENCODERS: dict[str, type[Encoder]] = {kind.kind: kind for kind in (Number, Category, Date, Clock)}


def describe(model: TableModel) -> dict[str, Any]:
    """Return all of the model but its estimator."""
    return {
        "encoders": list(map(_describe_encoder, model._encoders)),
        "origin": asdict(model._origin),
        "summary": model._summary,
    }


def restore(saved: dict[str, Any], estimator: BaseStopEstimator) -> TableModel:
    """Return the model that `describe` was given."""
    encoders = list(map(_restore_encoder, saved["encoders"]))
    return TableModel(estimator, encoders, Origin(**saved["origin"]), saved["summary"])


def _describe_encoder(encoder: Encoder) -> dict[str, Any]:
    return asdict(encoder) | {"kind": encoder.kind}


def _restore_encoder(fields: dict[str, Any]) -> Encoder:
    if (kind := _ENCODERS[fields.pop("kind")]) is Date and fields["trend"]:
        fields["trend"] = Number(**fields["trend"])
    return kind(**fields)
