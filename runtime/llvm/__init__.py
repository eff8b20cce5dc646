"""Memref IR to machine code, for any target.

Start at `lowering.py`, whose text goes to `codegen.py`.
"""
