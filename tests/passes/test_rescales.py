"""Each form of a rescale gives what TOSA specifies, for any value."""

import numpy as np
import pytest
from native import Native
from support import transform

from bufplan.runtime import jit

CHANNELS = 6
SHIFTS = {"short": (3, 31), "long": (33, 62), "from 32": (32, 40), "mixed": (20, 45), "too short": (2, 9)}


def rescale(multipliers, shifts, mode, zero_point, element):
    def constant(name, values, type_):
        tensor = f"tensor<{len(values)}x{type_}>"
        return f'%{name} = "tosa.const"() <{{values = dense<{list(map(int, values))}> : {tensor}}}> : () -> {tensor}'

    n, rows = len(shifts), f"tensor<64x{CHANNELS}x"
    return f"""func.func @main(%x: {rows}i32>) -> {rows}{element}> {{
      {constant("m", multipliers, "i32")}
      {constant("s", shifts, "i8")}
      {constant("in", [0], "i32")}
      {constant("out", [zero_point], element)}
      %y = tosa.rescale %x, %m, %s, %in, %out {{input_unsigned = false, output_unsigned = false, scale32 = true,
        per_channel = {str(n > 1).lower()}, rounding_mode = {mode}}}
        : ({rows}i32>, tensor<{n}xi32>, tensor<{n}xi8>, tensor<1xi32>, tensor<1x{element}>) -> {rows}{element}>
      return %y : {rows}{element}>
    }}"""


def specified(values, multipliers, shifts, mode):
    """On Python's integers, and then wrapped to 32 bits."""
    v, m, s = (np.asarray(a).astype(object) for a in (values, multipliers, shifts))
    nudge = np.where(v >= 0, 1 << 30, -(1 << 30)).astype(object) * (s > 31) * (mode == "DOUBLE_ROUND")
    return (((v * m + (1 << s - 1) + nudge >> s) + (1 << 31)) % (1 << 32) - (1 << 31)).astype(np.int64)


def hard_values(rng, multipliers, shifts):
    """The extremes, and those on either side of a tie, where the two roundings differ."""
    steps = (2.0**shifts / np.maximum(multipliers, 1) * (rng.integers(-90, 90, (64, CHANNELS)) + 0.5)).round()
    values = np.clip(steps + rng.integers(-1, 2, steps.shape), -(1 << 31), (1 << 31) - 1).astype(np.int32)
    values[:4], values[4:12] = (
        [[-(1 << 31)], [(1 << 31) - 1], [0], [-1]],
        rng.integers(-(1 << 31), 1 << 31, (8, CHANNELS)),
    )
    return values


def case(kind):
    rng, (least, most) = np.random.default_rng(len(kind)), SHIFTS[kind]
    multipliers = np.array([(1 << 31) - 1, 1 << 30, *rng.integers(1 << 30, 1 << 31, CHANNELS - 4), 0, 1])
    shifts = np.array([least, least + 1, least + 2, most, (least + most) // 2, least])
    return multipliers, shifts, hard_values(rng, multipliers, shifts)


@pytest.mark.parametrize("mode", ["SINGLE_ROUND", "DOUBLE_ROUND"])
@pytest.mark.parametrize("kind", SHIFTS)
def test_each_range_of_shifts(kind, mode):
    multipliers, shifts, values = case(kind)
    got = jit(rescale(multipliers, shifts, mode, 0, "i32"))(values)
    np.testing.assert_array_equal(got, specified(values, multipliers, shifts, mode))


@pytest.mark.parametrize("zero_point", [-128, -127, 5])
def test_the_sign_is_ignored_only_where_it_is_clamped_away(zero_point):
    multipliers, shifts, values = case("long")
    values[12:20] = np.arange(-8, 0)[:, None]
    text = rescale(multipliers, shifts, "DOUBLE_ROUND", zero_point, "i8")
    assert ("arith.ori" in transform(text, "lower-tosa")) == (zero_point != -128)
    expected = np.clip(specified(values, multipliers, shifts, "DOUBLE_ROUND") + zero_point, -128, 127)
    np.testing.assert_array_equal(jit(text)(values), expected)


@pytest.mark.parametrize(("multiplier", "shift"), [(1 << 30, 10), (1 << 30, 30), (1 << 30, 31), ((1 << 30) + 1, 10)])
def test_powers_of_two(multiplier, shift):
    values = np.random.default_rng(0).integers(-2000, 2000, (64, CHANNELS), np.int32)
    got = jit(rescale([multiplier], [shift], "DOUBLE_ROUND", 0, "i32"))(values)
    np.testing.assert_array_equal(got, specified(values, [multiplier], [shift], "DOUBLE_ROUND"))


@pytest.mark.parametrize("platform", ["cortex-m0", "cortex-m4"])
def test_on_small_cores(platform, tmp_path):
    multipliers, shifts, values = case("mixed")
    main = Native(rescale(multipliers, shifts, "DOUBLE_ROUND", 0, "i32"), platform, tmp_path)
    np.testing.assert_array_equal(main([values], [values])[0], specified(values, multipliers, shifts, "DOUBLE_ROUND"))
