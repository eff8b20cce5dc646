"""Makes each use of a weight an alloc, a read and the use.

Start at `on_tensors.py`, whose copies the scheduler cuts into tiles. `on_memrefs.py` then turns them into reads.
"""
