"""In which order, and as which type, tensors and weights are best stored for their kernels.

Start at `panels.py`. Each choice is priced by the nests of `op_nests.py`.
"""
