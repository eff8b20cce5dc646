"""Passes for programs that come with loops of their own. Start at `raise_loops.py`."""
