"""The expected errors of stochastic gradient descent with momentum, on least squares."""
