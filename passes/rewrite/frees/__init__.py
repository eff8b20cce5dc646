"""Makes and frees the buffers that stay on the heap or the stack.

Start at `heap.py`.
"""
