"""Compiles ahead of time, to an object and a header.

Start at `compiler.py`.
"""
