"""Which ops run together in tiles, and which are computed again.

Start at `band.py`, which says what is legal. `search.py` chooses.
"""
