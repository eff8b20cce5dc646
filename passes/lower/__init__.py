"""Passes on the way from memrefs to LLVM."""
