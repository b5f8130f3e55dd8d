"""Speed, memory and accuracy against scikit-learn. Run ``python -m benchmarks --help``."""
