"""Checks a finished plan, with none of the reasoning that made it.

Start at `checker.py`, which states the rules.
"""
