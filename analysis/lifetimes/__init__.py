"""When each buffer needs its bytes, and so which buffers may share them.

Start at `userange.py`. `contents.py` finds more gaps, and `liveness.py` answers the planner.
"""
