"""Memref IR to machine code, for any target.

Start at `codegen.py`.
"""
