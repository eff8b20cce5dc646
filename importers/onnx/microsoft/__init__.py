"""The ops that onnxruntime's optimizer and quantizers write, as standard ones. Start at `rules.py`."""
