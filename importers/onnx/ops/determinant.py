"""`Det`, as a Gaussian elimination that chooses its pivots. torch-mlir takes the diagonal as it comes."""

import numpy as np
from onnx import TensorProto

from ..rewriting import Refusal, Site, integers

_MOST_ROWS = 64  # The elimination is unrolled.


def determinant(site: Site) -> str:
    (matrices,) = site.inputs(1)
    rows = site.shape(matrices)[-1]
    if rows is None or not 0 < rows <= _MOST_ROWS:
        raise Refusal(f"its matrices must have a static size from 1 to {_MOST_ROWS}")
    is_double = site.element(matrices) == TensorProto.DOUBLE
    zero, one = np.array([0, 1], np.float64 if is_double else np.float32)

    rest = site.real(matrices)
    product = site("Identity", one)
    for left in range(rows, 0, -1):
        best = site("ArgMax", site("Abs", site.part(rest, -1, 0, 1)), axis=-2)
        is_best = site("Equal", np.arange(left)[:, None], best)
        chosen = site.reduce("ReduceSum", site("Where", is_best, rest, zero), [-2])
        pivot = site.part(chosen, -1, 0, 1)
        product = site("Mul", product, site("Where", site("Equal", best, np.int64(0)), pivot, site("Neg", pivot)))
        if left > 1:
            others = site.part(site("Where", is_best, site.part(rest, -2, 0, 1), rest), -2, 1, left)
            factors = site("Where", site("Equal", pivot, zero), zero, site("Div", site.part(others, -1, 0, 1), pivot))
            rest = site.part(site("Sub", others, site("Mul", factors, chosen)), -1, 1, left)
    return site.cast(site("ReduceSum", product, integers(-2, -1), keepdims=0), site.element(matrices))
