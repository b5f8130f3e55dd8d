"""Lanczos bases stay orthogonal, even when steps skip full reorthogonalisation."""

import numpy as np
import pytest

from stopwise._engines import lanczos
from stopwise._engines.lanczos import Lanczos

SIZE, STEPS, SLACK = 600, 200, 1e-11
RANKS = np.arange(1.0, SIZE + 1)
SPECTRA = {
    "flat": np.linspace(1, 2, SIZE),
    "harmonic": 1 / RANKS,
    "steep": RANKS**-4,
    "geometric": 0.9**RANKS,
    "outlier": np.append(1e9, np.linspace(1, 2, SIZE - 1)),
    "two clusters": np.repeat([1e-3, 1.0], SIZE // 2) * np.linspace(1, 1.01, SIZE),
    "one in a gap": np.append(1.0, np.where(RANKS[1:] % 2, 0.1, 1.9) + 0.05 * RANKS[1:] / SIZE),
    "low rank": np.where(RANKS <= 40, 1 / RANKS, 0),
}


def basis_and_matrix(spectrum, slack):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((SIZE, SIZE)))[0]
    matrix = rotation * spectrum @ rotation.T
    run = Lanczos(lambda rows: rows @ matrix, rng.standard_normal((1, SIZE)) @ matrix, STEPS, slack)
    run.advance(STEPS)
    return run.bases(slice(None))[0], run.ritz(0), matrix


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("slack", [0, SLACK])
def test_ritz_pairs_are_those_of_an_orthonormal_basis(name, slack):
    basis, ritz, matrix = basis_and_matrix(SPECTRA[name], slack)
    rounding = 4 * SIZE * np.finfo(float).eps  # of a few inner products
    assert np.abs(basis @ basis.T - np.eye(len(basis))).max() < rounding + 10 * slack
    orthonormal = np.linalg.qr(basis.T)[0]
    expected = np.linalg.eigvalsh(orthonormal.T @ matrix @ orthonormal)
    np.testing.assert_allclose(ritz.values, expected, rtol=0, atol=rounding * expected.max())


def test_slack_skips_nearly_half_of_the_reorthogonalisations(monkeypatch):
    lengths, project = [], lanczos._reorthogonalise

    def counted(basis, vector):
        lengths.append(len(basis))
        return project(basis, vector)

    monkeypatch.setattr(lanczos, "_reorthogonalise", counted)
    basis_and_matrix(SPECTRA["harmonic"], SLACK)
    assert STEPS / 2 <= len(lengths) < 0.6 * STEPS
