"""Simple ops, in the forms that the converter takes and is right about."""

import itertools
import math

import numpy as np
from onnx import TensorProto, helper

from ....base.polynomial import is_natural
from ..folding import is_symbolic
from ..numbers.unsigned import is_float
from ..rewriting import Refusal, Site, Value
from .control import reversed_along


def cast_like(site: Site) -> str:
    x, like = site.inputs(2)
    if not site.element(like):
        raise Refusal("the type of an operand is not known")
    return site.cast(x, site.element(like))


def bit_cast(site: Site) -> str:
    (x,), element = site.inputs(1), site.attribute("to")
    widths = {helper.tensor_dtype_to_np_dtype(own).itemsize for own in (element, site.element(x))}
    if len(widths) > 1 or {element, site.element(x)} & {TensorProto.BOOL, TensorProto.COMPLEX64}:
        raise Refusal("its types are not numbers of one width")
    if not is_float(element) and not is_float(site.element(x)):
        return site.cast(x, element)
    return site.primitive("same_bits", [(element, site.sizes(x))], x, site.zeros(element))[0]


def _with_static_batches(site: Site, a: str, b: str) -> str | None:
    """The converter fails if a dimension of the batch is static in one factor, and dynamic in the other."""

    def refined(own: str, other: str) -> str:
        pairs = zip(site.shape(own)[-3::-1], site.shape(other)[-3::-1])
        sizes = [theirs if mine is None and theirs is not None else 1 for mine, theirs in pairs]
        return site("Expand", own, site.vector(*sizes[::-1], 1, 1)) if max(sizes) > 1 else own

    factors = refined(a, b), refined(b, a)
    return None if factors == (a, b) else site.again(*factors)[0]


def _split_by_run_time_sizes(site: Site, x: Value, given: Value) -> list[str]:
    """The converter may crash on them."""
    axis, sizes = site.attribute("axis", 0), [site.item(given, part) for part in range(len(site.node.output))]
    ends = [*itertools.accumulate(sizes, initial=site.value(0))]
    is_valid = site("Equal", ends[-1], site.value(site.dim(x, axis))) & (site("Min", *sizes) >= 0)
    site.check(is_valid, "its parts do not make up the whole")
    return [site.part(x, axis, start, stop) for start, stop in itertools.pairwise(ends)]


def split(site: Site) -> list[str] | None:
    """A vector whose contents are known, such as a shape, is cut by ops that can be folded."""
    x, given = site.inputs(2)
    if given and site.constant(given) is None:
        return _split_by_run_time_sizes(site, x, given)
    if x not in site.scope.facts.contents or site.rank(x) != 1:
        return None
    count = len(site.node.output)
    ends = np.cumsum([0, *(site.constant(given) if given else [-(-site.static(x, 0) // count)] * count)]).tolist()  # type: ignore[misc]
    return [site.part(x, 0, start, stop) for start, stop in itertools.pairwise(ends)]


def product(site: Site) -> str | None:
    """The converter takes no vector beside a batch of matrices."""
    a, b = site.inputs(2)
    ranks = [len(site.scope.facts.shape(x) or ()) for x in (a, b)]
    if min(ranks) >= 3:
        return _with_static_batches(site, a, b)
    if min(ranks) != 1 or max(ranks) < 3:
        return None
    if ranks[0] == 1:
        return site.squeeze(site("MatMul", site.unsqueeze(a, 0), b), -2)
    return site.squeeze(site("MatMul", a, site.unsqueeze(b, 1)), -1)


def power(site: Site) -> str | None:
    """The converter takes no scalar base beside an exponent with dimensions."""
    base, exponent = site.inputs(2)
    if site.scope.facts.shape(base) != [] or not site.scope.facts.shape(exponent):
        return None
    return site.again(site.unsqueeze(base, 0), exponent)[0]


def scalar_range(site: Site) -> str | None:
    """The standard's own functions give it vectors of one element."""
    operands = site.inputs(3)
    return site("Range", *map(site.reshape, operands)) if any(map(site.scope.facts.shape, operands)) else None


def _zeros_mean_themselves(site: Site, x: str, shape: str) -> bool:
    """Whether it changes no valid call if a size that is zero in it does not stand for that of the operand.

    If it is the only one that varies, the operand's must be zero too, or the counts of elements would differ.
    """
    wanted, sizes = site.scope.facts.contents.get(shape), site.scope.facts.shape(x)
    if wanted is None or sizes is None or 0 in wanted.tolist():
        return False
    varying = [(d, size) for d, size in enumerate(wanted.tolist()) if not isinstance(size, int)]
    return len(varying) == 1 or (bool(varying) and all([size] == sizes[d : d + 1] for d, size in varying))


def reshape(site: Site) -> str | None:
    """To a scalar, it is a `Squeeze`. Where a zero would stand for another size, the converter asserts that none is."""
    x, shape = site.inputs(2)
    if site.scope.facts.shape(shape) == [0] and site.scope.facts.shape(x) and None in site.shape(x):
        return site.squeeze(x, *range(site.rank(x)))
    return site.again(x, shape, allowzero=1)[0] if _zeros_mean_themselves(site, x, shape) else None


def equal(site: Site) -> str | None:
    """Where a size is compared with zero, the converter asserts that it is more."""
    for size, zero in (operands := site.inputs(2), operands[::-1]):
        found, other = site.scope.facts.contents.get(size), site.constant(zero)
        if found is not None and is_symbolic(found) and all(map(is_natural, found.flat)):
            return size <= zero if other is not None and not other.any() else None
    return None


def _squeeze_all(site: Site, x: Value) -> str | None:
    """Unless the file declares the result's rank, it is that of a call in which no run-time size is 1."""
    sizes = site.shape(x)
    if None not in sizes or site.scope.facts.shape(site.node.output[0]) is not None:
        return None
    for axis in (axis for axis, size in enumerate(sizes) if size is None):
        is_kept = site("Not", site("Equal", site.value(site.dim(x, axis)), 1))
        site.check(is_kept, "a run-time size of 1 would change the rank of a Squeeze; make that size static")
    ones = [axis for axis, size in enumerate(sizes) if size == 1]
    return site.squeeze(x, *ones) if ones else x


def squeeze(site: Site) -> str | None:
    """The converter cannot drop a dimension that is dynamic."""
    x, given = site.inputs(2)
    if site.scope.facts.shape(x) is None:
        return None
    if (axes := site.constant(given)) is None:
        return None if given else _squeeze_all(site, x)
    if all(site.shape(x)[axis] is not None for axis in axes.flat):
        return None
    for axis in sorted((axes.reshape(-1) % site.rank(x)).tolist(), reverse=True):
        site.check(site("Equal", site.value(site.dim(x, axis)), 1), "it drops a dimension whose size is not 1")
        x = site("Gather", x, np.int64(0), axis=axis)
    return x


def instance_normalization(site: Site) -> str | None:
    """The converter takes a dynamic size for -1."""
    x, scale, shift = site.inputs(3)
    if None not in site.shape(x):
        return None
    real, pixels = site.real(x), range(2, site.rank(x))
    centred = real - site.reduce("ReduceMean", real, pixels)
    spread = site("Sqrt", site.reduce("ReduceMean", centred * centred, pixels) + site.attribute("epsilon", 1e-5))
    scale, shift = (site.along(site.cast(vector, site.element(real)), site.rank(x), 1) for vector in (scale, shift))
    return site.cast(centred / spread * scale + shift, site.element(x))


def last_extremum(site: Site) -> str | None:
    """The converter takes a dynamic size for -1 here too."""
    (x,), axis = site.inputs(1), site.attribute("axis", 0)
    if not site.attribute("select_last_index") or site.shape(x)[axis] is not None:
        return None
    return (site.dim(x, axis) - 1) - site.again(reversed_along(site, x, axis), select_last_index=0)[0]


def binarize(site: Site) -> str:
    (x,) = site.inputs(1)
    return site.cast(site.cast(x, TensorProto.DOUBLE) > site.attribute("threshold", 0.0), site.element(x))


def features(site: Site) -> str:
    x, indices = site.inputs(2)
    return site("Gather", site.unsqueeze(x, 0) if site.rank(x) == 1 else x, site.reshape(indices, -1), axis=-1)


def gelu(site: Site, x: Value, is_exact: bool) -> Value:
    real = site.real(x)
    if is_exact:
        curve = site("Erf", real * 0.5**0.5)
    else:
        curve = site("Tanh", real * (real * real * 0.044715 + 1) * (2 / math.pi) ** 0.5)
    return site.cast(real * 0.5 * (curve + 1), site.element(x))
