"""Writes sizes as IR, and folds and checks them.

Start at `size_emitter.py`.
"""
