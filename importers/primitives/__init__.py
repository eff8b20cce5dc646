"""The few ops that no converter has, written once for all frameworks. Start at `calls.py`."""
