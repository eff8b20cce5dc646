"""Writes `tosa.apply_scale` on the two halves of its 64-bit product, which small cores and vector units make quickly.

    %y = tosa.apply_scale %x, %multiplier, 40

becomes, if it rounds once,

    %y = ((high_half(%x * %multiplier) >> 7) + 1) >> 1

It is `(value * multiplier + half) >> shift`, where `half` is half of what the shift divides by. If it rounds twice, and
shifts by more than 31, it first adds 2**30 to the product, or takes that away from a negative one. The forms here give
the same for every value.
"""

from typing import cast

import numpy as np

from ....dialect.bindings import constant_of, defining_op
from ....dialect.builder import Builder, replace_op
from ....dialect.constants import array_of
from ....dialect.handles import BlockHandle, Operation, Value

_LEAST_SHIFT, _MOST_SHIFT = 3, 62  # Below that, the rounding of the low half would overflow. TOSA allows no more.
_NO_WRAP = 1 << 30  # A result that is rounded twice is no larger, so adding less than this does not wrap.


def _possible(value: Value) -> np.ndarray | None:
    """The numbers that a scalar may be: a constant, or an element of a constant input of the linalg op around it."""
    if (number := constant_of(value)) is not None:
        return np.array([number])
    block = cast(BlockHandle, value.owner)
    if defining_op(value) is not None or (owner := block.owner.operation).name != "linalg.generic":
        return None
    position = list(block.arguments).index(value)
    return array_of(owner.operands[position]) if position < owner.attributes["operandSegmentSizes"][0] else None


def _only_user(value: Value, name: str) -> tuple[Value, int] | None:
    """If that is an op of this name with a constant: its result, and the constant."""
    users = [use.owner.operation for use in value.uses]
    if len(users) != 1 or users[0].name != name:
        return None
    numbers = [number for operand in users[0].operands if (number := constant_of(operand)) is not None]
    return (users[0].result, int(numbers[0])) if numbers else None


def _is_rectified(result: Value) -> bool:
    """Whether all that is not positive ends up the same, as it does in a ReLU."""
    shifted, zero_point = _only_user(result, "arith.addi") or (result, 0)
    clamp = _only_user(shifted, "arith.maxsi")
    return clamp is not None and clamp[1] >= zero_point and abs(zero_point) < _NO_WRAP


class _Words:
    """Arithmetic on `i32`, in which Python's ints are constants."""

    def __init__(self, b: Builder) -> None:
        self.b, self.type = b, b.integer(32)

    def __call__(self, name: str, *operands: Value | int) -> Value:
        return self.b.value(f"arith.{name}", [*map(self.value, operands)])

    def value(self, number: Value | int) -> Value:
        return self.b.constant(number, self.type) if isinstance(number, int) else number

    def high_half(self, value: Value, multiplier: Value) -> Value:
        b, wide = self.b, self.b.integer(64)
        product = b.binary("muli", b.cast_index(value, wide), b.cast_index(multiplier, wide))
        return b.cast_index(b.binary("shrsi", product, b.constant(32, wide)), self.type)

    def shifted_product(self, value: Value, multiplier: Value, shift: Value | int, halves: Value | int) -> Value:
        """For a shift of at most 31. So many halves of what it divides by are added first."""
        high = self("shli", self.high_half(value, multiplier), self("subi", 32, shift))
        low = self("shrui", self("muli", value, multiplier), self("subi", shift, 1))
        return self("addi", high, self("shrsi", self("addi", low, halves), 1))

    def high_with_carry(self, value: Value, multiplier: Value, quarters: Value | int) -> Value:
        """The product shifted by 32. So many quarters of what that divides by are added first."""
        low = self("shrui", self("muli", value, multiplier), 30)
        return self("addi", self.high_half(value, multiplier), self("shrsi", self("addi", low, quarters), 2))

    def rounded(self, value: Value, shift: Value) -> Value:
        """Shifts by one more than `shift`, to the nearest."""
        return self("shrsi", self("addi", self("shrsi", value, shift), 1), 1)


def _exact_shift(multipliers: np.ndarray, shifts: np.ndarray) -> int | None:
    """How far the op shifts to the left, if that is all that it does."""
    multiplier, shift = int(multipliers.flat[0]), int(shifts.flat[0])
    is_uniform = multipliers.size == shifts.size == 1 and multiplier.bit_count() == 1
    return left if is_uniform and (left := multiplier.bit_length() - 1 - shift) >= 0 else None


def expand_rescale(op: Operation) -> None:
    """Leaves the op as it is unless its multipliers and shifts are known."""
    (value, multiplier, narrow_shift), mode = op.operands, str(op.attributes["rounding_mode"])
    multipliers, shifts = _possible(multiplier), _possible(narrow_shift)
    if multipliers is None or shifts is None or {str(value.type), str(multiplier.type)} != {"i32"} or "INEXACT" in mode:
        return
    if multipliers.min() < 0 or shifts.min() < _LEAST_SHIFT or shifts.max() > _MOST_SHIFT:
        return
    words = _Words(b := Builder.before(op))
    if (left := _exact_shift(multipliers, shifts)) is not None:
        return replace_op(op, [words("shli", value, left)])
    shift = b.cast_index(narrow_shift, words.type)
    nudge: Value | int = int("DOUBLE" in mode)  # In units of 2**30.
    if nudge and not _is_rectified(op.result):
        nudge = words("ori", words("shrsi", value, 31), 1)
    if shifts.max() < 32:
        result = words.shifted_product(value, multiplier, shift, 1)
    elif shifts.min() > 32:
        result = words.rounded(words.high_with_carry(value, multiplier, nudge), words("subi", shift, 33))
    elif shifts.min() == 32:
        result = words.rounded(words.shifted_product(value, multiplier, 31, nudge), words("subi", shift, 32))
    else:
        is_long = b.compare("sge", shift, words.value(32))
        first = words.shifted_product(value, multiplier, words("minsi", shift, 31), words("select", is_long, nudge, 1))
        result = words("select", is_long, words.rounded(first, words("andi", shift, 31)), first)
    replace_op(op, [result])
