"""The steps at which a band is priced: how many rows its sink may make in a trip."""

import math
from functools import lru_cache
from itertools import combinations

import numpy as np

from ...base.polynomial import Size, product_of, terms_of, unit_of, usual

_REMEMBERED = 1024  # Sizes. The layers of a model repeat a few.


def _counts(rows: Size) -> list[int]:
    """About two an octave: divisors of the rows, or where there is none, a power of two or its triple."""
    most = usual(rows)
    by_size = {round(2 * math.log2(n)): n for k in range(most.bit_length()) for n in (1 << k, 3 << k) if n < most}
    if not isinstance(rows, int):
        return [*by_size.values()]
    divisors = [n for d in range(1, math.isqrt(rows) + 1) if not rows % d for n in (d, rows // d)]
    by_size |= {round(2 * math.log2(n)): n for n in sorted(divisors, key=lambda n: n & -n)}
    return [*by_size.values()]


@lru_cache(_REMEMBERED)
def steps_of(rows: Size) -> list[Size]:
    """The last is all the rows. Where those are a product, as of samples and tokens, a step may be whole samples."""
    symbols = terms_of(rows)[0][0]
    products = (product_of(some) for count in range(len(symbols)) for some in combinations(symbols, count))
    units = [unit for unit in (*products, unit_of(rows)) if not rows % unit]
    steps = dict.fromkeys(count * unit for unit in units for count in _counts(rows // unit))
    return [*sorted((step for step in steps if step != rows), key=usual), rows]


@lru_cache(_REMEMBERED)
def rows_at_steps(span: Size, whole: Size) -> tuple[int, ...]:
    """What a stage usually makes at each step of its sink."""
    return tuple(-(-usual(step) * usual(span) // usual(whole)) for step in steps_of(whole))


@lru_cache(_REMEMBERED)
def barred_steps(rows: Size, granule: Size, is_level: bool) -> np.ndarray:
    """For each step, infinity if a band cannot take it, and else zero. No window has a length without an end."""
    steps = steps_of(rows)
    allowed = [not step % granule and (isinstance(step, int) or (is_level and step != rows)) for step in steps]
    return np.where(allowed, 0, np.inf)
