"""From loops on memrefs to linalg on tensors, and what shrinks the buffers of loops that stay.

Start at `nest_writer.py`, and go on to `buffers.py`.
"""
