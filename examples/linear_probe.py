"""Forecast the training of a linear probe, and then train it in PyTorch.

The probe is least squares on one-hot digits, from frozen random features. Give a path to save the
picture.
"""

import sys

import numpy as np
import torch
from sklearn.datasets import load_digits

from stopwise import theory
from stopwise.schedules import Constant

STEPS, BATCH_SIZE, MOMENTUM = 1_500, 32, 0.9


def features(n_train=512, width=400):
    """Return training and test rows: centred ReLU features of the pixels, and one-hot targets."""
    rng, (pixels, digits) = np.random.default_rng(0), load_digits(return_X_y=True)
    order = rng.permutation(len(digits))
    X = np.maximum(pixels[order] @ rng.normal(size=(64, width)), 0)
    X, y = X - X[:n_train].mean(axis=0), np.eye(10)[digits[order]] - 0.1
    X /= np.sqrt(np.mean(np.sum(X[:n_train] ** 2, axis=1)))
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


def train(data, schedule):
    """Return the test error before training and after each step."""
    X, y, X_test, y_test = map(torch.tensor, data)
    probe = torch.nn.Linear(X.shape[1], 10, bias=False, dtype=torch.float64)
    torch.nn.init.zeros_(probe.weight)
    optimizer = torch.optim.SGD(probe.parameters(), momentum=MOMENTUM)
    scheduler = schedule.to_torch(optimizer, mse_outputs=10)
    rows = torch.utils.data.TensorDataset(X, y)
    seeded = torch.Generator().manual_seed(0)
    loader = torch.utils.data.DataLoader(rows, BATCH_SIZE, shuffle=True, generator=seeded)
    errors = [y_test.square().mean().item()]
    while len(errors) <= STEPS:
        for inputs, targets in loader:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(probe(inputs), targets).backward()
            optimizer.step()
            scheduler.step()
            errors.append((probe(X_test) - y_test).square().mean().item())
    return np.array(errors[: STEPS + 1])


def main(path=None):
    """Draw a real run over its forecast, for a constant rate and for the suggested schedule."""
    from matplotlib import pyplot

    X, y, X_test, y_test = data = features()
    run = {"momentum": MOMENTUM, "batch_size": BATCH_SIZE, "reshuffle": True}
    schedules = {
        "constant rate": Constant(2.0),
        "suggested": theory.best_schedule(X, y, STEPS, **run),
    }
    figure, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
    gaps = []
    for (name, schedule), colour in zip(schedules.items(), ["C0", "C1"], strict=True):
        forecast = theory.forecast(X, y, schedule, STEPS, X_test=X_test, y_test=y_test, **run)
        real = train(data, schedule)
        gaps.append(np.median(np.abs(real[forecast.steps] / forecast.test - 1)))
        print(f"{name}: forecast {forecast.test[-1]:.4f}, real run {real[-1]:.4f}")
        ax.plot(real, color=colour, alpha=0.4, linewidth=1, label=f"{name}, PyTorch")
        ax.plot(forecast.steps, forecast.test, color=colour, label=f"{name}, forecast")
    ax.set(xscale="log", xlim=(1, STEPS), xlabel="step", ylabel="test mean squared error")
    ax.legend()
    figure.savefig(path, dpi=100) if path else pyplot.show()
    return gaps


if __name__ == "__main__":
    main(*sys.argv[1:])
