"""Functions as plain data, and the ways that control takes through them.

Start at `program.py`, which caches every other analysis, and then `ops.py`.
"""
