"""What passes ask before bufferization: what fuses, what updates in place, and what the scheduler sees.

Start at `fusion.py`, or for bands at `tensor_graph.py`.
"""
