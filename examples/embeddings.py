"""Fit a linear classifier (a probe) to a frozen network's embeddings of handwritten digits.

Run it as: python examples/embeddings.py [MODEL]

MODEL is a vision model's folder, or its name on Hugging Face, such as facebook/dinov2-small. That
needs torch and transformers. Without MODEL, a small denoising autoencoder is trained instead.
"""

import sys
import time
import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale

from stopwise import StopClassifier


def autoencoder_embeddings(images):
    """Return the hidden layer of a denoising autoencoder, which sees no labels."""
    pixels = images.reshape(len(images), -1)
    noisy = pixels + 0.2 * np.random.default_rng(0).standard_normal(pixels.shape)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network = MLPRegressor(hidden_layer_sizes=256, max_iter=30, random_state=0).fit(
            noisy, pixels
        )
    return np.maximum(pixels @ network.coefs_[0] + network.intercepts_[0], 0)


def pretrained_embeddings(images, name):
    """Return a pretrained model's pooled output."""
    import torch
    from transformers import AutoModel

    network = AutoModel.from_pretrained(name).eval()
    grey = torch.tensor(4 * images[:, None] - 2, dtype=torch.float32)
    colour = torch.nn.functional.interpolate(grey, size=56, mode="bicubic").expand(-1, 3, -1, -1)
    with torch.inference_mode():
        batches = [network(pixel_values=batch).pooler_output for batch in colour.split(128)]
    return torch.cat(batches).flatten(1).numpy()


def probe(embeddings, labels, n_labelled):
    """Return each linear probe's seconds, test log loss and test accuracy."""
    X, X_test, y, y_test = train_test_split(
        scale(embeddings.astype(float)),
        labels,
        train_size=n_labelled,
        stratify=labels,
        random_state=0,
    )
    peer = LogisticRegressionCV(
        scoring="neg_log_loss", max_iter=1000, l1_ratios=(0,), use_legacy_attributes=False
    )
    results = {}
    for model in StopClassifier(), peer:
        start = time.perf_counter()
        model.fit(X, y)
        seconds, loss = time.perf_counter() - start, log_loss(y_test, model.predict_proba(X_test))
        results[type(model).__name__] = seconds, loss, accuracy_score(y_test, model.predict(X_test))
    return results


def main(name=None):
    """Print the results of both probes, trained on few labels and on many."""
    digits = load_digits()
    images = digits.images / 16
    embeddings = pretrained_embeddings(images, name) if name else autoencoder_embeddings(images)
    print(f"{'labels':>6}  {'probe':20} {'seconds':>8} {'log loss':>9} {'accuracy':>9}")
    for n_labelled in 100, 1_000:
        for kind, (seconds, loss, accuracy) in probe(embeddings, digits.target, n_labelled).items():
            print(f"{n_labelled:6}  {kind:20} {seconds:8.2f} {loss:9.3f} {accuracy:9.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
