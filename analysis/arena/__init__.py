"""Which arena each temporary goes into, and where.

Start at `demands.py`, which states the packing problem. `placement.py` solves it.
"""
