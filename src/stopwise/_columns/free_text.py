"""Encoding short free text. The arithmetic is part of the model file format.

scikit-learn splits and counts the terms. Its `TfidfVectorizer` would read every row, where this
reads each distinct text once, and would have to be saved with its private state.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from stopwise._columns.column import FEWEST_SHARING, Column
from stopwise._diagnostics import Diagnostic
from stopwise._records import record
from stopwise._types import Array, Indices

# These bound the cost: the characters read of a cell, the texts that choose the terms, the terms,
# and the rows up to which runs of letters are terms. A text has ten times more of those than words.
_LONGEST, _TEXTS_COUNTED, _MOST_TERMS, _MOST_ROWS_FOR_RUNS = 300, 20_000, 20_000, 50_000
_WORDS = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2)).build_analyzer()
_RUNS = CountVectorizer(analyzer="char_wb", ngram_range=(3, 4)).build_analyzer()


@record
@dataclass(frozen=True)
class Text:
    """Encodes text by TF-IDF. The terms are words, pairs of words, and runs of 3 or 4 letters."""

    kind: ClassVar = "text"
    column: str
    terms: list[str]
    idf: Array
    has_runs: bool

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Collect the commonest terms, and weigh each by how rare it is."""
        has_runs, rows_with = len(column.cells) <= _MOST_ROWS_FOR_RUNS, Counter[str]()
        some = slice(None, None, 1 + len(column.labels.distinct) // _TEXTS_COUNTED)
        counts = column.labels.counts[some]
        for text, count in zip(column.labels.distinct.iloc[some], counts.tolist(), strict=True):
            rows_with.update(dict.fromkeys(_terms(text, has_runs), count))
        commonest = rows_with.most_common(_MOST_TERMS)
        terms = sorted(term for term, count in commonest if count >= FEWEST_SHARING)
        idf = 1 + np.log(counts.sum() / np.array([rows_with[term] for term in terms], dtype=float))
        return cls(column.name, terms, idf, has_runs)

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return [f"{self.column} has {term.removeprefix('=')}" for term in self.terms]

    def encode(self, features: Array, column: Column) -> list[Diagnostic]:
        """Fill `features`, which is zeros of shape (features, rows). Return any diagnostics."""
        features[:] = self.entries(column).toarray()
        return []

    def entries(self, column: Column) -> sparse.coo_array:
        """Return the (features, rows) matrix. A missing text has no terms."""
        analyzer = partial(_terms, has_runs=self.has_runs)
        counter = CountVectorizer(analyzer=analyzer, vocabulary=self.terms, binary=True)
        by_label = sparse.csr_array(counter.transform([*column.labels.distinct, ""])) * self.idf
        return sparse.coo_array(normalize(sparse.csr_array(by_label))[column.labels.codes].T)

    def words_in(self, column: Column, rows: Indices) -> tuple[list[str], sparse.csr_array]:
        """Return the terms that are single words, and a (words, rows) matrix of where they are."""
        words = [term[1:] for term in self.terms if re.fullmatch(r"=\w+", term)]
        if not words:
            return [], sparse.csr_array((0, len(rows)))
        counter = CountVectorizer(token_pattern=r"\w+", vocabulary=words, binary=True)
        texts = np.append(column.labels.distinct.str[:_LONGEST], "")[column.labels.codes[rows]]
        return words, sparse.csr_array(counter.transform(texts).T)


def _terms(text: str, has_runs: bool) -> list[str]:
    # The prefix keeps a short word apart from the same letters inside a longer one.
    words = [f"={word}" for word in _WORDS(text[:_LONGEST])]
    return words + _RUNS(text[:_LONGEST]) if has_runs else words
