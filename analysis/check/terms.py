"""Integer terms for the checker: polynomials over atoms, each with its values on a fixed set of sample calls.

A term stands for an exact integer. A plan asserts on entry that its sizes do not overflow.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

SAMPLES = 128  # They only steer proofs and show faults, and NumPy takes this many as fast as one.
_ALIKE = (*range(20), 31, 32, 33, 63, 64, 65, 100, 127, 128, 129, 255, 256, 500, 512, 1000, 1024)
"""The first samples give all inputs the same number, since programs assert that their sizes agree."""
_LARGEST_SAMPLE = 4096  # A product of five still fits 64 bits.
_MAX_MONOMIALS, _MAX_DEGREE = 256, 12
"""A product beyond these is not multiplied out."""


@dataclass(frozen=True, eq=False)
class Atom:
    """`kind` is "input", "unknown", "max", "floor" (to a `multiple`), "flag" (0 or 1), or another op."""

    kind: str
    operands: tuple[Term, ...]
    values: np.ndarray
    number: int
    """Operands are older, and so have lower numbers."""
    is_natural: bool
    """Whether it is never negative."""
    is_known: bool
    """Whether the arguments alone decide it."""
    holds_floor: bool
    """Whether it is a "floor", or is made of one."""
    multiple: int = 1
    """A number that always divides it."""
    label: str = ""


AtomProduct = tuple[Atom, ...]


def _product(a: AtomProduct, b: AtomProduct) -> AtomProduct:
    if not a or not b:
        return a or b
    fresh = (atom for atom in b if atom.kind != "flag" or atom not in a)
    return tuple(sorted((*a, *fresh), key=lambda atom: atom.number))


class Term:
    """Equal polynomials compare equal."""

    def __init__(self, coefficients: Mapping[AtomProduct, int]) -> None:
        self.coefficients = {monomial: c for monomial, c in coefficients.items() if c}

    @classmethod
    def of(cls, item: int | Atom) -> Term:
        return cls({(): item} if isinstance(item, int) else {(item,): 1})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.coefficients == other.coefficients

    def __hash__(self) -> int:
        return hash(frozenset(self.coefficients.items()))

    def __add__(self, other: Term) -> Term:
        total = dict(self.coefficients)
        for monomial, c in other.coefficients.items():
            total[monomial] = total.get(monomial, 0) + c
        return Term(total)

    def __sub__(self, other: Term) -> Term:
        return self + Term({monomial: -c for monomial, c in other.coefficients.items()})

    def __mul__(self, other: Term) -> Term:
        total: Counter[AtomProduct] = Counter()
        for a, c in self.coefficients.items():
            for b, d in other.coefficients.items():
                total[_product(a, b)] += c * d
        return Term(total)

    def replace(self, atom: Atom, by: Term) -> Term:
        result = Term({monomial: c for monomial, c in self.coefficients.items() if atom not in monomial})
        for monomial, c in self.coefficients.items():
            if atom in monomial:
                rest = Term({tuple(other for other in monomial if other is not atom): c})
                result += math.prod([by] * monomial.count(atom), start=rest)
        return result

    @property
    def constant(self) -> int | None:
        return None if self.atoms else self.coefficients.get((), 0)

    @cached_property
    def atoms(self) -> list[Atom]:
        """The newest first."""
        return sorted({atom for monomial in self.coefficients for atom in monomial}, key=lambda atom: -atom.number)

    @property
    def as_atom(self) -> Atom | None:
        """The atom, if the term is one and no more."""
        return self.atoms[0] if self.atoms and self == Term.of(self.atoms[0]) else None

    @property
    def is_natural(self) -> bool:
        """Whether its form alone shows that it is never negative."""
        return all(c > 0 for c in self.coefficients.values()) and all(atom.is_natural for atom in self.atoms)

    @property
    def is_known(self) -> bool:
        return all(atom.is_known for atom in self.atoms)

    @property
    def multiple(self) -> int:
        """A number that always divides it; 0 for the term 0."""
        return math.gcd(*(c * math.prod(a.multiple for a in monomial) for monomial, c in self.coefficients.items()))

    @cached_property
    def values(self) -> np.ndarray:
        total = np.zeros(SAMPLES, np.int64)
        for monomial, c in self.coefficients.items():
            wrapped = np.full(SAMPLES, c % (1 << 64), np.uint64).view(np.int64)
            total += math.prod((atom.values for atom in monomial), start=wrapped)
        return total


ZERO, ONE = Term.of(0), Term.of(1)


class Terms:
    """Makes the atoms. Equal ones are the same object."""

    def __init__(self) -> None:
        self._atoms: dict[Hashable, Atom] = {}

    def _intern(
        self,
        key: Hashable,
        kind: str,
        operands: Sequence[Term],
        values: np.ndarray,
        is_natural: bool,
        multiple: int = 1,
        label: str = "",
    ) -> Term:
        if key not in self._atoms:
            parts = [atom for operand in operands for atom in operand.atoms]
            is_known = kind != "unknown" and all(atom.is_known for atom in parts)
            holds_floor = kind == "floor" or any(atom.holds_floor for atom in parts)
            facts = is_natural, is_known, holds_floor, multiple, label
            self._atoms[key] = Atom(kind, tuple(operands), values, len(self._atoms), *facts)
        return Term.of(self._atoms[key])

    def variable(self, key: Hashable, label: str | None, lowest: int, highest: int | None) -> Term:
        """An input; or without a label, a value that we know nothing of. Its samples lie between the two limits."""
        if key in self._atoms:
            return Term.of(self._atoms[key])
        rng = np.random.default_rng(len(self._atoms))
        top = _LARGEST_SAMPLE if highest is None else highest
        spread = np.exp(rng.uniform(0, math.log(min(top, 1 << 31) + 2), SAMPLES)).astype(np.int64) - 1
        spread[: len(_ALIKE) + 1] = (*_ALIKE, top)
        values = rng.integers(lowest, 1, SAMPLES) if top <= 0 else np.minimum(spread, top)
        return self._intern(key, "input" if label else "unknown", (), values, is_natural=lowest >= 0, label=label or "")

    def opaque(self, name: str, operands: Iterable[Term], values: np.ndarray) -> Term:
        operands = tuple(operands)
        if all(operand.constant is not None for operand in operands):
            return Term.of(int(values[0]))
        return self._intern((name, operands), name, operands, values, is_natural=False)

    def times(self, a: Term, b: Term) -> Term:
        degree = sum(max(map(len, term.coefficients), default=0) for term in (a, b))
        if len(a.coefficients) * len(b.coefficients) <= _MAX_MONOMIALS and degree <= _MAX_DEGREE:
            return a * b
        natural = a.is_natural and b.is_natural
        return self._intern(("times", a, b), "times", (a, b), a.values * b.values, is_natural=natural)

    def maximum(self, a: Term, b: Term) -> Term:
        if (a - b).is_natural:
            return a
        if (b - a).is_natural:
            return b
        sides = list(dict.fromkeys(side for term in (a, b) for side in _sides(term)))
        values, multiple = np.maximum(a.values, b.values), math.gcd(a.multiple, b.multiple)
        return self._intern(("max", frozenset(sides)), "max", sides, values, a.is_natural or b.is_natural, multiple)

    def floor(self, term: Term, multiple: int) -> Term:
        """`multiple` is a power of two."""
        if term.constant is not None:
            return Term.of(term.constant & -multiple)
        values = term.values & -multiple
        return self._intern(("floor", term, multiple), "floor", [term], values, term.is_natural, multiple)

    def flag(self, condition: Term, wanted: bool) -> Term:
        """1 where a condition is as wanted, and 0 elsewhere."""
        if condition.constant is not None:
            return Term.of(int(bool(condition.constant) == wanted))
        values = ((condition.values != 0) == wanted).astype(np.int64)
        return self._intern(("flag", condition, wanted), "flag", [condition], values, is_natural=True)


def _sides(term: Term) -> tuple[Term, ...]:
    atom = term.as_atom
    return atom.operands if atom and atom.kind == "max" else (term,)


def describe_sample(terms: Iterable[Term], sample: int) -> str:
    """The inputs that the terms depend on, as in " when argument 1 is 5"."""
    seen: set[Atom] = set()
    pending = [atom for term in terms for atom in term.atoms]
    while pending:
        if (atom := pending.pop()) not in seen:
            seen.add(atom)
            pending += (inner for operand in atom.operands for inner in operand.atoms)
    inputs = sorted(f"{atom.label} is {atom.values[sample]}" for atom in seen if atom.kind == "input")
    return f" when {' and '.join(inputs)}" if inputs else ""
