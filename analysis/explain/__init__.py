"""What a call of a finished plan costs, and why: the facts of the report.

Start at `summary.py`, or for one call at `cost.py`.
"""
