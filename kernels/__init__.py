"""Turns linalg ops into loops and vector kernels."""
