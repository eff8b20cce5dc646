"""Makes, fuses and splits linalg ops.

Start at `decompose.py`, and then `group_writer.py`.
"""
