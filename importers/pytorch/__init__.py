"""PyTorch's programs and graphs, by torch-mlir. Only the extra has what this imports. Start at `programs.py`."""
