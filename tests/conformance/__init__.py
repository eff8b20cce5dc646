"""Asks a framework and bufplan the same question, one op at a time. `__main__.py` runs the suites.

A suite is a module with `names()`, the ops from the framework's own list, and `run(name)`, which yields a `Row` for
each dtype or variant of one op.
"""

SUITES = ("onnx_nodes", "onnx_types", "pytorch_ops", "jax_ops", "tflite_ops", "bad_calls")
