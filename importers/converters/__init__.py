"""Runs the converters that other projects ship, and mends what they give. Start at `torch_mlir_opt.py`."""
