"""Other ways to compute the same numbers, for narrow floats and quantized integers.

Each file stands alone.
"""
