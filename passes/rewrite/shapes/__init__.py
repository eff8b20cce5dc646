"""Writes sizes as IR, and folds and checks them.

Start at `size_emitter.py`.

`resolve-sizes` makes polynomials of a framework's arithmetic. It asserts on entry the sizes that must agree, and from
there on they are one. Reshapes become collapses and expansions, a gather whose indices are just those of loops
becomes an input, and constant sizes become static. Comparisons and divisions are worked out only for numbers no
larger than some tensor, which cannot have wrapped.
"""
