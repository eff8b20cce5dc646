"""Keeps what has been compiled, by all that could change it. It needs only NumPy.

Start at `entries.py`.
"""
