"""Columns of short free text.

scikit-learn splits and counts the terms. Its `TfidfVectorizer` would read every row, where this
reads each distinct text once, and would have to be saved with its private state.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from stopwise._caching import cached_property
from stopwise._columns.column import FEWEST_SHARING, Column
from stopwise._columns.encoders.base import Encoder, Feature, Role
from stopwise._columns.inputs import Input, Traced
from stopwise._diagnostics import Diagnostic
from stopwise._records import record
from stopwise._types import Array, Indices, Matrix

# These bound the cost: the characters read of a cell, the texts that choose the terms, the terms,
# and the rows up to which runs of letters are terms. A text has ten times more of those than words.
_LONGEST, _TEXTS_COUNTED, _MOST_TERMS, _MOST_ROWS_FOR_RUNS = 300, 20_000, 20_000, 50_000
#: The letters of scripts that put no spaces between words: Thai, Lao, Burmese, Khmer, kana and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = {False: r"\w+", True: rf"[{UNSPACED}]|[^\W{UNSPACED}]+"}
_WORDS = {
    splits: CountVectorizer(token_pattern=word, ngram_range=(1, 2)).build_analyzer()
    for splits, word in _WORD.items()
}
_RUNS = CountVectorizer(analyzer="char_wb", ngram_range=(3, 4)).build_analyzer()


@record
@dataclass(frozen=True)
class Text(Encoder):
    """Encodes text by TF-IDF. The terms are words, pairs of words, and runs of 3 or 4 letters."""

    kind: ClassVar = "text"
    column: str
    terms: list[str]
    idf: Array
    has_runs: bool
    splits_unspaced: bool = False  # whether each of the UNSPACED letters counts as a word

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Collect the commonest terms, and weigh each by how rare it is."""
        has_runs, rows_with = len(column.cells) <= _MOST_ROWS_FOR_RUNS, Counter[str]()
        some = slice(None, None, 1 + len(column.labels.distinct) // _TEXTS_COUNTED)
        counts = column.labels.counts[some]
        for text, count in zip(column.labels.distinct.iloc[some], counts.tolist(), strict=True):
            rows_with.update(dict.fromkeys(_terms(text, has_runs, True), count))
        commonest = rows_with.most_common(_MOST_TERMS)
        terms = sorted(term for term, count in commonest if count >= FEWEST_SHARING)
        idf = 1 + np.log(counts.sum() / np.array([rows_with[term] for term in terms], dtype=float))
        return cls(column.name, terms, idf, has_runs, splits_unspaced=True)

    def features(self) -> list[Feature]:
        return [(f"{self.column} has {term.removeprefix('=')}", Role.TERM) for term in self.terms]

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        features[:] = self.entries(column)[0].toarray()
        return []

    def fill(self, features: Array, cell: Any) -> bool:
        if type(cell) is not str:
            return bool(cell != cell)
        terms = {*_terms(cell, self.has_runs, self.splits_unspaced)} & self._places.keys()
        places = sorted(map(self._places.__getitem__, terms))
        features[places] = self.idf[places] / (np.linalg.norm(self.idf[places]) or 1)
        return True

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}

    def graph(self, cells: Input) -> Traced:
        raise self._no_graph("is free text", "with categorical= if its cells are labels")

    def entries(self, column: Column) -> tuple[sparse.coo_array, list[Diagnostic]]:
        """Return the (features, rows) matrix. A missing text has no terms."""
        analyzer = partial(_terms, has_runs=self.has_runs, splits_unspaced=self.splits_unspaced)
        counter = CountVectorizer(analyzer=analyzer, vocabulary=self.terms, binary=True)
        by_label = sparse.csr_array(counter.transform([*column.labels.distinct, ""])) * self.idf
        return sparse.coo_array(normalize(sparse.csr_array(by_label))[column.labels.codes].T), []

    def labelled_rows(self, column: Column, rows: Indices) -> tuple[Sequence[str | None], Matrix]:
        """Return the terms that are single words, and a (words, rows) matrix of where they are."""
        word = _WORD[self.splits_unspaced]
        if not (words := [term[1:] for term in self.terms if re.fullmatch(f"=({word})", term)]):
            return super().labelled_rows(column, rows)
        counter = CountVectorizer(token_pattern=word, vocabulary=words, binary=True)
        texts = np.append(column.labels.distinct.str[:_LONGEST], "")[column.labels.codes[rows]]
        return words, sparse.csr_array(counter.transform(texts).T)


def _terms(text: str, has_runs: bool, splits_unspaced: bool) -> list[str]:
    # The prefix keeps a short word apart from the same letters inside a longer one.
    words = [f"={word}" for word in _WORDS[splits_unspaced](text[:_LONGEST])]
    return words + _RUNS(text[:_LONGEST]) if has_runs else words
