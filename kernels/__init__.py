"""Turns linalg ops into loops and vector kernels.

Start at `kernel.py`. `schedule.py` chooses how a kernel runs, and `kernel_emitter.py` writes it.
"""
