"""The vector ops of a kernel: loads and stores, the body, and a file for each instruction set. Start at `body.py`."""
