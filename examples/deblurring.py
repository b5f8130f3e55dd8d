"""Deblur a photograph by Landweber iteration, stopped by the discrepancy principle.

The blur is a 65,536 by 65,536 matrix that is never formed. Give a path to save the picture.
"""

import sys

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator
from sklearn.datasets import load_sample_image

from stopwise import StopRegressor
from stopwise.schedules import ConjugateGradient, Constant
from stopwise.stopping import Discrepancy

NOISE = 3e-4


class Blur(LinearOperator):
    """A Gaussian blur that counts its products. It is symmetric, so it is its own transpose."""

    def __init__(self, side):
        super().__init__(float, (side**2, side**2))
        self.side, self.n_products = side, 0

    def _matvec(self, pixels):
        self.n_products += 1
        return ndimage.gaussian_filter(pixels.reshape(self.side, -1), 2.5, mode="reflect").ravel()

    _rmatvec = _matvec


def blurred(side):
    """Return a square crop of the photograph in grey, and a blurred copy with noise."""
    sharp = (
        load_sample_image("china.jpg")[70 : 70 + side, 70 : 70 + side].mean(axis=2).ravel() / 255
    )
    return sharp, Blur(side) @ sharp + NOISE * np.random.default_rng(0).standard_normal(side**2)


def by_stopwise(blur, seen):
    """Return the stop and the restored picture, as stopwise finds them."""
    # The loss is a mean over n pixels, so a Landweber step of size 1 needs a rate of n.
    rule, unit_steps = Discrepancy(noise_var=NOISE**2), Constant(len(seen))
    model = StopRegressor(stop=rule, schedule=unit_steps, fit_intercept=False).fit(blur, seen)
    return model.stop_, model.coef_


def by_landweber(blur, seen):
    """Return the stop and the restored picture, from a loop that takes every step."""
    picture, step = np.zeros_like(seen), 0
    while np.mean((residual := seen - blur.matvec(picture)) ** 2) > NOISE**2:
        picture, step = picture + blur.rmatvec(residual), step + 1
    return step, picture


def by_conjugate_gradients(blur, seen):
    """Return the stop and the restored picture, on the path that needs the fewest products."""
    rule = Discrepancy(noise_var=NOISE**2)
    model = StopRegressor(stop=rule, schedule=ConjugateGradient(), fit_intercept=False)
    return model.fit(blur, seen).stop_, model.coef_


def by_cgls(blur, seen, noise=NOISE):
    """Return the same from a loop of CGLS."""
    picture, direction, residual, last, step = 0, 0, seen, np.inf, 0
    while np.mean(residual**2) > noise**2:
        gradient = blur.rmatvec(residual)
        direction, last = gradient + gradient @ gradient / last * direction, gradient @ gradient
        move = blur.matvec(direction)
        size = last / (move @ move)
        picture, residual, step = picture + size * direction, residual - size * move, step + 1
    return step, picture


def main(path=None, side=256):
    """Compare the methods, and draw the result."""
    from matplotlib import pyplot

    sharp, seen = blurred(side)
    results = []
    for method in by_conjugate_gradients, by_cgls, by_stopwise, by_landweber:
        stop, picture = method(blur := Blur(side), seen)
        print(f"{method.__name__}: step {stop:,}, from {blur.n_products:,} products")
        results.append(picture)
    print(
        f"the last two differ in a pixel by at most {np.abs(np.subtract(*results[2:])).max():.1e}"
    )

    figure, axes = pyplot.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
    panels = {"original": sharp, "blurred, with noise": seen, f"step {stop:,}": results[2]}
    for ax, (title, pixels) in zip(axes, panels.items(), strict=True):
        ax.imshow(pixels.reshape(side, side), cmap="gray", vmin=0, vmax=1)
        ax.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=85) if path else pyplot.show()


if __name__ == "__main__":
    main(*sys.argv[1:])
