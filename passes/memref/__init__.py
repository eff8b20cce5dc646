"""Passes that need fewer or shorter-lived allocs."""
