"""Which buffers a value may point to, and so which ops depend on each other, and which allocs are ours.

Start at `points_to.py`.
"""
