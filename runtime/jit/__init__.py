"""Compiles for this CPU, unless the cache has the model, and loads that.

Start at `front.py`. `compiler.py` needs MLIR and `generator.py` LLVM, and each may run in a process of its own.
"""
