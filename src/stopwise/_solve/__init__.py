"""From checked data, a feature map and settings to a `Solution`, with no estimator."""
