"""Sizes and lifetimes to offsets.

Start at `model.py`, and then `solver.py`.
"""
