"""Rewrites the ONNX ops that torch-mlir lacks or gets wrong. Start at `../rules.py`, and at `repairs.py`."""
