"""Compiles for this CPU, and links the code into this process.

Start at `compiler.py`.
"""
