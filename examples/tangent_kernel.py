"""Forecast the training of a ReLU network from its tangent kernel, and then train it in PyTorch.

A wide network's weights move so little that it stays close to a linear model of its gradients at
the start. The tangent kernel is their inner products. Give a path to save the picture.
"""

import sys

import numpy as np
import torch
from sklearn.datasets import make_friedman1
from sklearn.preprocessing import scale

from stopwise import theory
from stopwise.schedules import Constant

STEPS, RATE, MOMENTUM, N_TRAIN, WIDTHS = 1_000, 0.5, 0.9, 200, (16, 256, 4_096)


class Network(torch.nn.Module):
    """One hidden layer, scaled so that the kernel has a limit as the width grows."""

    def __init__(self, n_inputs, width, seed):
        super().__init__()
        seeded = torch.Generator().manual_seed(seed)
        self.inner = torch.nn.Parameter(torch.randn(n_inputs, width, generator=seeded))
        self.outer = torch.nn.Parameter(torch.randn(width, generator=seeded))

    def forward(self, X):
        """Return a prediction for each row."""
        return torch.relu(X @ self.inner) @ self.outer / len(self.outer) ** 0.5

    @torch.no_grad()
    def tangent_kernel(self, X):
        """Return the inner products of the rows' gradients, summed over the two layers."""
        hidden = torch.relu(X @ self.inner).double()
        slopes, X = (hidden > 0) * self.outer.double(), X.double()
        return ((hidden @ hidden.T + slopes @ slopes.T * (X @ X.T)) / len(self.outer)).numpy()


def train(network, X, y, n_train):
    """Fit the first rows from a prediction of zero. Return all squared errors at each step."""
    optimizer = torch.optim.SGD(network.parameters(), RATE, MOMENTUM)
    shifted, errors = y + network(X).detach(), []
    for _ in range(STEPS + 1):
        optimizer.zero_grad()
        squares = (network(X) - shifted).square()
        errors.append(squares.detach().numpy())
        (squares[:n_train].mean() / 2).backward()
        optimizer.step()
    return np.array(errors)


def compare(width, seed=0):
    """Return the forecast and the real test curve, and the stops of the forecast and a holdout."""
    X, y = make_friedman1(3 * N_TRAIN, noise=2.0, random_state=seed)
    X, y = np.column_stack([scale(X), np.ones(len(X))]) / np.sqrt(X.shape[1] + 1), scale(y)
    rows, targets = (torch.tensor(array, dtype=torch.float32) for array in (X, y))
    own, new, n_kept = slice(N_TRAIN), slice(N_TRAIN, None), 4 * N_TRAIN // 5

    kernel = Network(X.shape[1], width, seed).tangent_kernel(rows)
    run = kernel[own, own], y[own], Constant(RATE), STEPS
    options = {"kernel": "precomputed", "momentum": MOMENTUM}
    forecast = theory.forecast(*run, X_test=kernel[new, own], y_test=y[new], **options)
    real = train(Network(X.shape[1], width, seed), rows, targets, N_TRAIN)[:, new].mean(axis=1)

    # Neither way to choose a stop sees the test rows.
    trial = train(Network(X.shape[1], width, seed), rows[own], targets[own], n_kept)
    stops = theory.forecast(*run, **options).best_step, trial[:, n_kept:].mean(axis=1).argmin()
    return forecast, real, stops


def main(path=None):
    """Draw a real run over its forecast for each width, and return their largest relative gaps."""
    from matplotlib import pyplot

    size, gaps = (3.2 * len(WIDTHS), 3.2), []
    figure, axes = pyplot.subplots(1, len(WIDTHS), figsize=size, sharey=True, layout="constrained")
    for width, ax in zip(WIDTHS, axes, strict=True):
        forecast, real, stops = compare(width)
        gaps.append(np.abs(real[forecast.steps] / forecast.test - 1).max())
        print(
            f"width {width}: largest gap {gaps[-1]:.1%}; test error {real[stops[0]]:.3f} at the "
            f"forecast's stop, and {real[stops[1]]:.3f} at that of a run with rows held out"
        )
        ax.plot(real, color="C1", linewidth=3, alpha=0.6, label="PyTorch")
        ax.plot(forecast.steps, forecast.test, color="C0", label="forecast")
        ax.set(xscale="log", xlim=(1, STEPS), xlabel="step", title=f"{width:,} hidden units")
    axes[0].set_ylabel("test mean squared error")
    axes[0].legend()
    figure.savefig(path, dpi=100) if path else pyplot.show()
    return gaps


if __name__ == "__main__":
    main(*sys.argv[1:])
