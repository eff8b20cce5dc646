"""The ONNX ops that slide a window over an image, or sample it."""
