"""Passes on tensors that store the operands of products as their kernels read them. Start at `pack_weights.py`."""
