"""Quantized ops, and the element types that the converter gets wrong."""
