"""A block of tensor ops as loop nests, how each can be cut into tiles, and what that costs.

Start at `nodes.py`, and then `windows.py`.
"""
