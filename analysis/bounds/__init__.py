"""Which accesses are in bounds, and where to check the others. Start at `checks.py`.

`rules.py` says what each op needs, `prover.py` what is known where, and `loops.py` lifts a rule out of a loop.
`intervals.py` also gives the largest size within declared bounds.
"""
