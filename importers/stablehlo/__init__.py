"""StableHLO text, and what JAX lowers to it. Start at `programs.py`."""
