"""Lets one buffer take the place of another, where an op maps the one onto the other.

Start at `coalescing.py`.

A buffer is merged only within its memory space, to a place with the alignment that its uses rely on, and never if
pinned. The sizes of the new place must be known by then, and no write moves ahead of an assertion that may be
guarding it. In a function that came with its own frees, no merge raises the peak.
"""
