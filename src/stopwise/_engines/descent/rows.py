"""What a pass of descent needs of each row besides its features, so that it can run beside them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from stopwise._engines.descent.held_out import HeldOutRows
from stopwise._operators.base import Operator
from stopwise._types import Array
from stopwise.losses import Loss


@dataclass(frozen=True)
class Rows:
    """The targets of several fits to the same rows, and which fit holds each row out."""

    loss: Loss
    targets: Array  # (outputs, rows)
    weights: Array  # (fits, rows)
    offsets: Array | None  # (outputs, rows), which the user adds to every prediction
    held_out: HeldOutRows | None

    def __getitem__(self, span: slice) -> Self:
        return replace(
            self,
            targets=self.targets[:, span],
            weights=self.weights[:, span],
            offsets=None if self.offsets is None else self.offsets[:, span],
            held_out=self.held_out and self.held_out.within(span),
        )

    def derivatives(
        self, intercepts: Array, into: Array | None, span: slice, products: Array
    ) -> Array:
        """Overwrite some rows' (fits, outputs, rows) products with the loss's weighted derivatives.

        Their held-out predictions are written `into` an array for all rows, if one is given.
        """
        products += intercepts[..., None].astype(products.dtype)
        if self.offsets is not None:
            products += self.offsets[:, span]
        if self.held_out and into is not None:
            self.held_out.collect(into, span, products)
        derivatives = self.loss._gradient(self.targets[:, span], products)
        return np.multiply(derivatives, self.weights[:, None, span], out=derivatives)


class Swept(NamedTuple):
    """The result of a pass over some rows."""

    gradients: Array  # (fits * outputs, coefs), before centring
    totals: Array  # of the derivatives
    held_out: Array | None


def swept(operator: Operator, rows: Rows, coefs: Array, intercepts: Array, watch: bool) -> Swept:
    """Differentiate at (fits, outputs, coefs) points. If asked to `watch`, keep held-out values."""
    into = (
        rows.held_out.empty(len(rows.targets), operator.precision)
        if rows.held_out and watch
        else None
    )
    derivatives = partial(rows.derivatives, intercepts, into)

    def respond(span: slice, products: Array) -> Array:
        return derivatives(span, products.reshape(*intercepts.shape, -1)).reshape(products.shape)

    return Swept(*operator.sweep(coefs.reshape(-1, coefs.shape[2]), respond), into)
