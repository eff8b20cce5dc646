"""How far a result is off, and when it is right beside onnxruntime's."""

import numpy as np

MOST_ERROR = 1e-3
LEAST_COSINE = 0.97
"""In its place where activations are quantized, since one rounding that differs spreads."""


def error(got, expected):
    """As a share of the largest value."""
    return np.abs(got - expected).max() / np.abs(expected).max()


def cosine(got, expected):
    return np.vdot(got, expected) / np.linalg.norm(got) / np.linalg.norm(expected)
