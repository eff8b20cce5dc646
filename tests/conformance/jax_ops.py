"""JAX's ops: the functions of `jax.lax`, `jax.numpy`, `jax.nn` and `jax.scipy.special`, in each dtype.

A function is tried with the first of a few plain argument lists that it takes. Those that need settings have theirs here.

JAX's own result is no reference in a few places, which are left out. In `linspace`, `logspace` and `geomspace` of
`f16`, XLA multiplies by a rounded reciprocal, where we divide. It gives NaN for the likes of `zeta(inf, 1)`, which is
1, and so for `polygamma`. `gammainc`, `gammaincc` and `expi` take minutes on some large or infinite values, and
`expn` on any. In `f64`, `conv_general_dilated` lets a NaN reach the other groups. `comb` subtracts large logarithms,
and both results are off by some percent. The softmax of `dot_product_attention` is computed in `f32`.
"""

import contextlib
import inspect
import re
from functools import cache, partial

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from jax import lax

from bufplan.runtime import BufplanError, jit

from .verdicts import TOLERANCES, Row, as_infinite, as_tuple, difference, first_line, joint_tolerance, with_edges

DTYPES = "float32 int32 bool uint8 int8 int16 uint16 uint32 int64 uint64 float16 bfloat16 float64 complex64".split()
PROBES = 2  # An op that is refused in its first two dtypes is not tried in the others.
UNDEFINED = re.compile(r"empty|^rng_|random|^from|load|save|print|^set_|^get_|^dce_|^approx_|^stage$")
"""The functions whose results are random or open, or that compute nothing."""
UNSTABLE = {
    **dict.fromkeys(("jnp.linspace", "jnp.logspace", "jnp.geomspace"), ("float16",)),
    **dict.fromkeys(("lax.zeta", "lax.polygamma", "special.zeta", "special.polygamma"), ("large", "not finite")),
    **dict.fromkeys(("special.gammainc", "special.gammaincc", "special.expi"), ("large", "not finite")),
    "lax.conv_general_dilated": ("not finite float64",),
    "special.expn": DTYPES,
    "special.comb": ("large",),
    "nn.dot_product_attention": ("large", "float64"),
}
"""The dtypes and kinds of values on which JAX's own result is no reference. `docs/conformance.md` says why."""
MATRIX, SQUARE, VECTOR, IMAGE = (9, 20), (6, 6), (40,), (2, 3, 7, 8)
PLAIN = [[MATRIX], [MATRIX, MATRIX], [MATRIX, MATRIX, MATRIX], [SQUARE, SQUARE], [VECTOR], [VECTOR, VECTOR]]
INDICES = "indices"
"""In the place of a shape: twelve integers, some of which are negative or out of range."""


def _window(x, start, join, **settings):
    return lax.reduce_window(x, np.array(start, x.dtype), join, (1, 2, 3, 2), (1, 1, 2, 2), "SAME", **settings)


def _each(function, name, values):
    return lambda *arrays: [function(*arrays, **{name: value}) for value in values]


def _updates(x, at, new):
    places = (x.at[at], x.at[at, 3:], x.at[:, at])
    kinds = ("set", "add", "max", "min", "multiply")
    distinct = [getattr(x.at[1:8:2], kind)(new[:4]) for kind in kinds]
    return (
        *distinct,
        x.at[at].add(new),
        x.at[at].max(new),
        *(place.get(mode=m) for place in places for m in ("clip", "fill")),
    )


WITH_SETTINGS = {
    "lax.convert_element_type": (_each(lax.convert_element_type, "new_dtype", DTYPES), MATRIX),
    "lax.bitcast_convert_type": (lambda x: lax.bitcast_convert_type(x, f"uint{8 * x.dtype.itemsize}"), MATRIX),
    "lax.reduce_precision": (lambda x: [lax.reduce_precision(x, 5, 10), lax.reduce_precision(x, 8, 2)], MATRIX),
    "lax.integer_pow": (lambda x: [lax.integer_pow(x, y) for y in (0, 2, 3, 5)], MATRIX),
    "lax.round": (_each(lax.round, "rounding_method", lax.RoundingMethod), MATRIX),
    "lax.select": (lambda a, b: lax.select(a > b, a, b), MATRIX, MATRIX),
    "lax.select_n": (lambda a, at: lax.select_n(at % 3, a[:12], a[12:24], a[24:36]), VECTOR, INDICES),
    "lax.pad": (lambda x: [lax.pad(x, x[0, 0], c) for c in ([(1, 2, 0), (0, 3, 1)], [(-2, 1, 2), (3, -4, 0)])], MATRIX),
    "lax.rev": (partial(lax.rev, dimensions=(0, 1)), MATRIX),
    "lax.slice": (lambda x: lax.slice(x, (1, 2), (8, 19), (2, 3)), MATRIX),
    "lax.concatenate": (lambda a, b: lax.concatenate([a, b, a], 1), MATRIX, MATRIX),
    "lax.broadcast_in_dim": (lambda x: lax.broadcast_in_dim(x, (9, 3, 20), (0, 2)), MATRIX),
    "lax.reshape": (lambda x: lax.reshape(x, (4, 45), (1, 0)), MATRIX),
    "lax.iota": (lambda x: lax.broadcasted_iota(x.dtype, (3, 200), 1), VECTOR),
    "lax.dynamic_slice": (
        lambda x, at: [lax.dynamic_slice(x, at[i : i + 2], (3, 5)) for i in range(0, 12, 2)],
        MATRIX,
        INDICES,
    ),
    "lax.dynamic_update_slice": (
        lambda x, new, at: [lax.dynamic_update_slice(x, new, at[i : i + 2]) for i in range(0, 12, 2)],
        *(MATRIX, SQUARE, INDICES),
    ),
    "lax.scatter": (_updates, MATRIX, INDICES, (12, 20)),
    "lax.gather": (lambda x, at: [x[at], x[at, at], x[:, at], x[at.astype(np.uint8)]], MATRIX, INDICES),
    "lax.dot_general": (
        lambda a, b: [
            lax.dot_general(a, b, (([3], [3]), ([0], [0])), preferred_element_type=t) for t in (None, "float32")
        ],
        *(IMAGE, IMAGE),
    ),
    "lax.dot": (lambda a, b: [lax.dot(a, b.T, preferred_element_type=t) for t in (None, "int32")], MATRIX, MATRIX),
    "lax.conv_general_dilated": (
        lambda x, w: [
            lax.conv_general_dilated(x, w, (1, 2), "SAME"),
            lax.conv_general_dilated(x, w, (1, 1), [(2, -1), (0, 3)], (2, 1), (1, 2)),
            lax.conv_general_dilated(x, w[:, :1], (2, 1), "VALID", feature_group_count=3),
            lax.conv_general_dilated(x, w, (1, 1), "VALID", batch_group_count=2),
        ],
        *(IMAGE, (6, 3, 3, 2)),
    ),
    "lax.conv_transpose": (lambda x, w: lax.conv_transpose(x, w, (2, 2), "SAME"), IMAGE, (3, 3, 8, 4)),
    "lax.reduce_window": (
        lambda x: [
            _window(x, 0, lax.add),
            _window(x, x.dtype.type(1), lax.max, window_dilation=(1, 1, 2, 1)),
            _window(x, 1, lax.min, base_dilation=(1, 1, 1, 2)),
        ],
        IMAGE,
    ),
    "lax.select_and_scatter_add": (jax.grad(lambda x: _window(x, -np.inf, lax.max).sum()), IMAGE),
    "lax.reduce": (
        lambda x: [lax.reduce(x, x.dtype.type(1), join, (0, 2)) for join in (lax.mul, lax.max, lax.min)],
        IMAGE,
    ),
    "lax.argmax": (lambda x: [lax.argmax(x, 1, np.int32), lax.argmin(x, 0, np.uint8)], MATRIX),
    "lax.top_k": (partial(lax.top_k, k=3), MATRIX),
    "lax.cond": (lambda a, b: lax.cond(a[0] > b[0], lambda: a * b, lambda: a + b), VECTOR, VECTOR),
    "lax.switch": (
        lambda x, at: [lax.switch(i, [lambda: x, lambda: x + x, lambda: x * x]) for i in at[:6]],
        VECTOR,
        INDICES,
    ),
    "lax.while_loop": (lambda x: lax.fori_loop(0, (x[0] > x[1]) + 2, lambda i, v: jnp.maximum(v, v[i]), x), VECTOR),
    "lax.scan": (
        partial(lax.scan, lambda most, row: (jnp.maximum(most, row), most + row), reverse=True),
        (20,),
        MATRIX,
    ),
    "lax.associative_scan": (partial(lax.associative_scan, jnp.maximum), MATRIX),
    "jnp.take": (lambda x, at: [jnp.take(x, at, 1, mode=mode) for mode in (None, "clip", "wrap")], MATRIX, INDICES),
    "jnp.take_along_axis": (lambda x, at: jnp.take_along_axis(x, at[:9, None], 1), MATRIX, INDICES),
    "jnp.pad": (
        lambda x: [jnp.pad(x, (2, 3), mode) for mode in ("constant", "edge", "reflect", "symmetric", "wrap")],
        MATRIX,
    ),
    "jnp.roll": (lambda x, at: [jnp.roll(x, 3, 1), jnp.roll(x, at[0], 0)], MATRIX, INDICES),
    "jnp.where": (lambda a, b: jnp.where(a < b, a, 3), MATRIX, MATRIX),
    "jnp.clip": (lambda a, b: [jnp.clip(a, 1, 5), jnp.clip(a, b), jnp.clip(a, max=b)], MATRIX, MATRIX),
    "jnp.einsum": (partial(jnp.einsum, "bcij,dcik->jk"), IMAGE, IMAGE),
    "jnp.bincount": (lambda x, at: jnp.bincount(at, x[:12], length=9), VECTOR, INDICES),
    "jnp.repeat": (partial(jnp.repeat, repeats=3, axis=1), MATRIX),
    "jnp.tile": (partial(jnp.tile, reps=(2, 3)), MATRIX),
    "nn.one_hot": (lambda x, at: jax.nn.one_hot(at, 9, dtype=x.dtype), VECTOR, INDICES),
    "nn.dot_product_attention": (partial(jax.nn.dot_product_attention, is_causal=True), IMAGE, IMAGE, IMAGE),
    "image.resize": (
        _each(partial(jax.image.resize, shape=(2, 3, 11, 5)), "method", ["nearest", "linear", "cubic"]),
        IMAGE,
    ),
}


@cache
def _functions():
    """By name. One that several modules have is taken from the first."""
    modules, found = {"lax": lax, "jnp": jnp, "nn": jax.nn, "special": jax.scipy.special}, {}
    for stem, module in modules.items():
        for name in (name for name in dir(module) if not name.startswith("_") and not UNDEFINED.search(name)):
            function = getattr(module, name)
            is_numpys = getattr(function, "__module__", "").startswith("numpy")  # `jax.jit` crashes on some.
            if callable(function) and not inspect.isclass(function) and not is_numpys:
                found.setdefault(id(function), (f"{stem}.{name}", function))
    return dict(found.values())


def names():
    return sorted({*_functions(), *WITH_SETTINGS})


def _array(shape, dtype, rng):
    if shape is INDICES:
        return rng.permutation(np.array([0, 1, 3, 8, 5, 19, -1, -4, -9, -30, 20, 99], np.int32))
    real = rng.normal(0, 2, shape) + (1j * rng.normal(0, 2, shape) if dtype.kind == "c" else 0)
    return (
        real > 0
        if dtype.kind == "b"
        else (abs(real * 5) if dtype.kind == "u" else real * 5 if dtype.kind == "i" else real).astype(dtype)
    )


def _leaves(results):
    return [np.asarray(leaf) for leaf in jax.tree.leaves(results)]


def _lowered(name, dtype, rng):
    """The function with the first arguments that it takes, and those; or None. A reduction also runs along an axis."""
    function, *shapes = WITH_SETTINGS.get(name) or [_functions()[name]]
    if not shapes and "axis" in getattr(_signature(function), "parameters", ()):
        function = partial(_along_an_axis_too, function)
    for own in [shapes] if shapes else PLAIN:
        arrays = [_array(shape, dtype, rng) for shape in own]
        with contextlib.suppress(Exception):
            lowered = jax.jit(function).lower(*arrays)
            if jax.tree.leaves(lowered.out_info):
                return function, lowered, arrays, own
    return None


def _signature(function):
    with contextlib.suppress(ValueError, TypeError):
        return inspect.signature(function)


def _along_an_axis_too(function, *arrays):
    return function(*arrays), function(*arrays, axis=0)


def _difference(got, expected, exact, dtype, is_elementwise):
    for number, (mine, wanted) in enumerate(zip(got, expected, strict=True)):
        rtol = max(TOLERANCES.get(name, 0) for name in (wanted.dtype.name, dtype.name))
        atol = rtol if is_elementwise else joint_tolerance(wanted, rtol)
        mine = mine if is_elementwise else as_infinite(mine, wanted)
        also = exact()[number] if difference(mine, wanted, rtol, atol) and wanted.dtype.kind not in "biu" else None
        if problem := difference(mine, wanted, rtol, atol, also):
            return f"result {number}: {problem}"
    return None


def _exact(function, arrays, expected):
    """The same in `f64`, which is right too."""
    with contextlib.suppress(Exception), jax.enable_x64():
        return _leaves(jax.jit(function)(*(x.astype(np.float64) if x.dtype.kind in "fV" else x for x in arrays)))
    return expected


def _op_by_op(function, arrays):
    """That is right too. Compiled together, ops round otherwise, which may move a number to the next bin."""
    with jax.disable_jit():
        return _leaves(function(*map(jnp.asarray, arrays)))


def _check(name, dtype):
    rng = np.random.default_rng(0)
    if (found := _lowered(name, dtype, rng)) is None:
        return None
    function, lowered, arrays, shapes = found
    try:
        main = jit(lowered)
    except BufplanError as error:
        return "refused", first_line(error.message)
    is_float, compiled = dtype.kind in "fV", lowered.compile()
    is_elementwise = not re.search(r"reduce|dot|conv[_o]", lowered.as_text()) and name not in WITH_SETTINGS
    has_data_as_weights = "stablehlo.convolution" in lowered.as_text() and name not in WITH_SETTINGS
    kinds = ["small", *["large"] * (is_elementwise or not is_float or "convert" in name), *["not finite"] * is_float]
    kinds = [kind for kind in kinds if {kind, f"{kind} {dtype.name}"}.isdisjoint(UNSTABLE.get(name, ()))]
    for kind in ["ordinary", *kinds * (dtype.kind != "c")]:
        share = 0 if kind == "ordinary" else 0.9 if is_elementwise else 0.03 if kind == "not finite" else 0.4
        given = [x if s is INDICES or not share else with_edges(x, kind, rng, share) for x, s in zip(arrays, shapes)]
        given[1:] = (arrays if kind == "not finite" and not is_elementwise else given)[1:]
        expected = _leaves(compiled(*given))
        if has_data_as_weights and not all(np.isfinite(x).all() for x in (*given, *expected)):
            continue  # An infinite weight times a zero of the padding is a NaN, and XLA leaves the padding out.
        try:
            got = as_tuple(main(*given))
        except BufplanError as error:
            return "wrong", f"{kind}: {first_line(error.message)}"
        exact = cache(partial(_exact, function, given, expected))
        problem = _difference(got, expected, exact, dtype, is_elementwise)
        if problem and _difference(got, _op_by_op(function, given), exact, dtype, is_elementwise):
            return "wrong", f"{kind}: {problem}"
    return "right", ""


def run(name, dtypes=DTYPES):
    verdicts = []
    for dtype in (jnp.dtype(dtype) for dtype in dtypes if dtype not in UNSTABLE.get(name, ())):
        if verdicts == ["refused"] * PROBES:
            return
        with jax.enable_x64(dtype.name in ("int64", "uint64", "float64")):
            found = _check(name, np.dtype(dtype))
        if found:
            verdicts.append(found[0])
            yield Row(dtype.name, *found)
    jax.clear_caches()
