"""Class labels: encoding them as ±1 targets, and decoding scores into labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from stopwise._checks import check_labels, check_number
from stopwise._memory import Budget, blocks
from stopwise._types import Array, Indices

# Every engine holds at least this many values for each row and class. With few classes, that is
# little beside X.
_VALUES_PER_SCORE, _FEW_CLASSES, _MANY = 6, 20, 1_000_000


@dataclass(frozen=True)
class Classes:
    """The sorted labels. Two classes have one score, positive for the second; more, one each."""

    labels: NDArray[Any]

    @classmethod
    def of(cls, y: NDArray[Any]) -> "Classes":
        """Return the classes in y."""
        check_labels("y", y)
        check_classification_targets(y)
        return cls(np.unique(y))

    @property
    def n_scores(self) -> int:
        """How many scores a row has."""
        return 1 if len(self.labels) == 2 else len(self.labels)

    def signs(self, y: NDArray[Any], *, is_compact: bool = False) -> Array:
        """Return +1 for each row's class and -1 for the others, shaped as scores are.

        If `is_compact`, very many of them take a byte each.
        """
        present, inverse = np.unique(y, return_inverse=True)
        positions = {label: index for index, label in enumerate(self.labels.tolist())}
        if unknown := [label for label in present.tolist() if label not in positions]:
            raise ValueError(f"The class {unknown[0]!r} has no row in the training data.")
        indices = np.array([positions[label] for label in present.tolist()])[inverse]
        if is_compact and len(self.labels) > _FEW_CLASSES and len(y) * len(self.labels) > _MANY:
            Budget.of(None).require(len(y) * len(self.labels) / 2, *self._too_many(len(y)))
            compact: Any = np.full((len(self.labels), len(y)), -1, np.int8)
            compact[indices, np.arange(len(y))] = 1
            return np.asarray(compact.T)
        if len(self.labels) > _FEW_CLASSES:
            count = _VALUES_PER_SCORE * len(y) * len(self.labels)
            Budget.of(None).require(count, *self._too_many(len(y)))
        signs = np.where(indices[:, None] == np.arange(len(self.labels)), 1.0, -1.0)
        return signs[:, 1] if len(self.labels) == 2 else signs

    def positions(self, scores: NDArray[np.floating]) -> Indices:
        """Return which class has the highest score."""
        # NumPy would copy all of an array that is stored by column.
        each = for_each_class(scores)
        return np.concatenate([each[rows].argmax(axis=1) for rows in blocks(*each.shape)] or [[]])

    def weights(self, class_weight: Any, indices: Indices, row_weights: Array) -> Array:
        """Return each class's weight, given every row's class index and weight."""
        totals = np.bincount(indices, row_weights, len(self.labels))
        if isinstance(class_weight, str) and class_weight == "balanced":
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        elif isinstance(class_weight, dict | None):
            factors = self._given_weights(class_weight or {})
        else:
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}."
            )
        if len(present := self.labels[factors * totals > 0]) < 2:
            found = f"only one class, {present.tolist()[0]!r}" if len(present) else "no class"
            among = "" if len(self.labels) < 2 else " among the rows of positive weight"
            raise ValueError(f"A classifier needs two classes or more, but y has {found}{among}.")
        return np.asarray(factors)

    def decide(self, scores: NDArray[np.floating]) -> NDArray[Any]:
        """Return the label with the highest score."""
        return np.asarray(self.labels[self.positions(scores)])

    def log_probabilities(self, scores: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return the log probabilities that the logistic loss gives these scores."""
        return log_softmax(np.asarray(for_each_class(scores), np.float64))

    def probabilities(self, scores: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return the probabilities that the logistic loss gives these scores."""
        return np.asarray(np.exp(self.log_probabilities(scores)))

    def _too_many(self, n_rows: int) -> tuple[str, str]:
        advice = "If y holds amounts, use a regressor. If not, take fewer rows or classes."
        return f"Fitting {len(self.labels):,} classes on {n_rows:,} rows", advice

    def _given_weights(self, given: dict[Any, float]) -> Array:
        # Avoid compute_class_weight, which turns the label "1" into 1, and then misses its key.
        for label, weight in given.items():
            check_number(f"class_weight[{label!r}]", weight)
        labels = self.labels.tolist()
        # An unknown key alone is no error: this fold of a grid search may just lack that class.
        lacking, extra = [label for label in labels if label not in given], given.keys() - labels
        if lacking and extra:
            raise ValueError(
                f"The classes {lacking} are not in class_weight, whose key "
                f"{min(extra, key=repr)!r} is no class of y."
            )
        return np.array([given.get(label, 1) for label in labels], dtype=np.float64)


def for_each_class(scores: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return (rows, classes) scores. A binary score s becomes the pair (0, s)."""
    return scores if scores.ndim == 2 else np.column_stack([np.zeros_like(scores), scores])


def log_softmax(scores: Array) -> Array:
    """Normalise along the last axis. SciPy's function takes ten times as long for one row."""
    shifted: Array = scores - scores.max(axis=-1, keepdims=True)
    totals: Array = np.exp(shifted).sum(axis=-1, keepdims=True)
    return shifted - np.log(totals)


def softmax(scores: Array) -> Array:
    return np.exp(log_softmax(scores))
