"""Compiles for this CPU, and links the code into this process.

Start at `front.py`. `compiler.py` needs MLIR and `generator.py` LLVM, and each may run in a process of its own.
"""
