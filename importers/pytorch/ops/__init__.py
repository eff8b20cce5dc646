"""Rewrites the ATen ops that torch-mlir lacks or gets wrong. Start at `decompositions.py`."""
