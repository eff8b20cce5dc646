"""Which accesses are in bounds, and where to check the others.

Start at `checks.py`. `rules.py` says what each op needs, and `prover.py` what is known where.
"""
