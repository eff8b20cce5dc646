"""Passes that prepare a program as it comes: its dialect, and what its caller says of the arguments."""
