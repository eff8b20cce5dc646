"""What needs no MLIR, and any folder may use: errors, byte counts, polynomials, layouts and bit sets.

Start at `polynomial.py`, on which `layout.py` stands.
"""
