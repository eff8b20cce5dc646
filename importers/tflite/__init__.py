"""`.tflite` files, by Arm's converter to TOSA. Start at `files.py`."""
