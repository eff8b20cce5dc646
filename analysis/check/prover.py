"""Proves that a term is never negative.

The proof replaces atoms by their bounds, until the term's form shows it. The samples only steer: a step
that is false on one of them is not tried.
"""

import contextlib
from collections.abc import Iterable
from itertools import takewhile

import numpy as np

from .terms import ONE, ZERO, Atom, Term

_STEPS = 2000
"""For each goal. A plan of ours needs a few for each side of a maximum."""
_MOST_WASTED = 20 * _STEPS
"""On goals that are not proven. From then on, each gets only a few steps, so time stays linear in the goals."""
_FEW_STEPS = 20


def _rises_with(goal: Term, atom: Atom, sign: int = 1) -> bool:
    """Whether the goal never falls as the atom grows; or with a sign of -1, never rises."""
    for monomial, coefficient in goal.coefficients.items():
        if atom in monomial:
            others = [other for other in monomial if other is not atom]
            if coefficient * sign < 0 or len(others) < len(monomial) - 1 or not all(a.is_natural for a in others):
                return False
    return True


class TermProver:
    def __init__(self, feasible: np.ndarray) -> None:
        """`feasible` marks the samples that the program's assertions let pass."""
        self.feasible = feasible
        self._proven: dict[Term, bool] = {}
        self._steps = self._wasted = 0

    def counterexample(self, goal: Term) -> int | None:
        """A sample on which the goal is negative."""
        failing = np.flatnonzero((goal.values < 0) & self.feasible)
        return int(failing[0]) if failing.size else None

    def proves_by_one_of(self, goal: Term, facts: Iterable[Term]) -> bool:
        """Or with none of those terms, which are not negative. They are tried only while steps are left to waste."""
        tried = takewhile(lambda _: self._wasted < _MOST_WASTED, facts)
        return self.proves(goal) or any(self.proves(goal - fact) for fact in tried)

    def proves(self, goal: Term) -> bool:
        self._steps = allowed = _STEPS if self._wasted < _MOST_WASTED else _FEW_STEPS
        with contextlib.suppress(RecursionError):
            if self._holds(goal):
                return True
        self._wasted += allowed - max(self._steps, 0)
        return False

    def _holds(self, goal: Term) -> bool:
        if goal.is_natural:
            return True
        if goal in self._proven:
            return self._proven[goal]
        self._steps -= 1
        holds = self._steps > 0 and self.counterexample(goal) is None and self._follows(goal)
        if self._steps > 0:
            self._proven[goal] = holds
        return holds

    def _follows(self, goal: Term) -> bool:
        """Offsets are maxima of sums of rounded sizes. Those go first, so that equal sizes cancel before they open."""
        maxima = [atom for atom in goal.atoms if atom.kind == "max"]
        if offsets := [atom for atom in maxima if atom.holds_floor]:
            return self._by_sides(goal, offsets)
        if floor := next((atom for atom in goal.atoms if atom.kind == "floor"), None):
            rises = _rises_with(goal, floor)
            slack = Term.of(floor.multiple - 1 if rises else 0)
            is_monotone = rises or _rises_with(goal, floor, -1)
            return is_monotone and self._holds(goal.replace(floor, floor.operands[0] - slack))
        flag = next((atom for atom in goal.atoms if atom.kind == "flag" and _rises_with(goal, atom, -1)), None)
        return self._by_sides(goal, maxima) or (flag is not None and self._holds(goal.replace(flag, ONE)))

    def _by_sides(self, goal: Term, maxima: list[Atom]) -> bool:
        """A maximum is at least each of its sides, and equal to one of them."""
        helping = [atom for atom in maxima if _rises_with(goal, atom)]
        for atom in helping:
            if any(self._holds(goal.replace(atom, side)) for side in self._promising(goal, atom)):
                return True
        hindering = next((atom for atom in maxima if atom not in helping), None)
        return hindering is not None and all(self._holds(goal.replace(hindering, side)) for side in hindering.operands)

    def _promising(self, goal: Term, maximum: Atom) -> list[Term]:
        """The sides that are large enough on all samples. Those with more atoms in common with the goal come first."""
        weight = (goal.replace(maximum, ONE) - goal.replace(maximum, ZERO)).values
        margins = ((side, goal.values - weight * (maximum.values - side.values)) for side in maximum.operands)
        enough = [side for side, margin in margins if (margin[self.feasible] >= 0).all()]
        return sorted(enough, key=lambda side: len(set(goal.atoms).difference(side.atoms)))
