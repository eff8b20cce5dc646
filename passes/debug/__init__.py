"""Passes that print an analysis."""
