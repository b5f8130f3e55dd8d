"""Engines: ways to compute the path of gradient descent.

A "fit" is one weighting of the training rows: the full fit, or a refit that holds some rows out.
A "curve" is a held-out loss as a function of the step, for one target or for coupled outputs.
"Time" is the sum of the rates so far. For least squares with ridge λ, along an eigenvector with
eigenvalue s, descent multiplies the start by Φ = ∏(1 - rate·(s + λ)). Its gain is (1 - Φ)/(s + λ).
"""
