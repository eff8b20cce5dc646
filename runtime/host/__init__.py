"""Calls compiled code from Python. It needs only NumPy.

Start at `function.py`.
"""
