"""Passes that make, check and lower a plan."""
