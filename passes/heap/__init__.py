"""Passes on where buffers are made and freed."""
