"""Loop nests on memrefs: their subscripts, their statements, and whether those can run one after the other.

Start at `reader.py`, which reads a nest, and `dependences.py`, which says whether it can be raised.
"""
