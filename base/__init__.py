"""What needs no MLIR, and any folder may use: errors, byte counts, polynomials, layouts, bit sets and weights.

Start at `polynomial.py`, on which `layout.py` stands; and for weights, at `weights.py` and its `sources.py`.
"""
