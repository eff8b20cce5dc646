"""The flags that say what an op, or a call, does to a buffer."""

READ, WRITE, OVERWRITE, FREE, CAPTURE = 1, 2, 4, 8, 16
