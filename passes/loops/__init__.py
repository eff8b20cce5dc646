"""Passes for programs that come as loops on memrefs."""
