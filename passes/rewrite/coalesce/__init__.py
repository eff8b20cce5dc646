"""Lets one buffer take the place of another, where an op maps the one onto the other.

Start at `coalescing.py`.
"""
