"""ONNX files, by torch-mlir. Only the extra has what this imports. Start at `files.py`."""
