"""The sizes and integers that only the run tells.

Start at `symbolic.py`. `reader.py` reads the IR as `expressions.py`, and `algebra.py` makes polynomials of those.
"""
