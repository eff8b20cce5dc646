"""The random ops. They draw from a generator that becomes the graph's last input, and is part of its state."""

import math
import zlib

import numpy as np
import onnx
from onnx import TensorProto, helper

from ....base.calls import GENERATOR
from ..rewriting import Count, Refusal, Site, Value, graphs_in

INT64 = TensorProto.INT64
_DIGITS: dict[int, int] = {TensorProto.DOUBLE: 52, TensorProto.FLOAT: 23}


def _uniform(site: Site, shape: list[Count], element: int) -> Value:
    """Neither zero nor one; in `float`, unless it is for `double`. A node's `seed` picks one of many streams."""
    if len(site.scope.makers.maps) > 1:
        raise Refusal("it draws random numbers inside a loop or a branch")
    real = element if element in _DIGITS else TensorProto.FLOAT
    stream = zlib.crc32(f"{site.attribute('seed')}".encode()) << 31 | len(site.scope.nodes)
    site.scope.facts.declare(GENERATOR, INT64, [2])
    (key,) = site.primitive("draw_key", [(INT64, [])], GENERATOR, stream)
    sizes = site.sizes(site.zeros(INT64, *shape))
    (bits,) = site.primitive("uniform", [(INT64, sizes)], key, _DIGITS[real], *shape)
    return (site.cast(bits, real) + 0.5) * 2.0 ** -_DIGITS[real]


def _wanted(site: Site) -> tuple[list[Count], int]:
    (like,) = site.inputs(1)
    element = site.attribute("dtype", site.element(like) or TensorProto.FLOAT)
    return site.dims(like) if like else site.attribute("shape"), element


def uniform(site: Site) -> str:
    (shape, element), low, high = _wanted(site), site.attribute("low", 0.0), site.attribute("high", 1.0)
    return site.cast(_uniform(site, shape, element) * (high - low) + low, element)


def normal(site: Site) -> str:
    """By the transform of Box and Muller."""
    shape, element = _wanted(site)
    radius = site("Sqrt", site("Log", _uniform(site, shape, element)) * -2)
    drawn = radius * site("Cos", _uniform(site, shape, element) * (2 * math.pi))
    return site.cast(drawn * site.attribute("scale", 1.0) + site.attribute("mean", 0.0), element)


def bernoulli(site: Site) -> str:
    (chances,), (shape, element) = site.inputs(1), _wanted(site)
    drawn = _uniform(site, shape, site.element(chances))
    return site.cast(drawn < site.cast(chances, site.element(drawn)), element)


def multinomial(site: Site) -> str:
    """Each class gets Gumbel's noise on its logit, and the largest is taken."""
    (logits,), count = site.inputs(1), site.attribute("sample_size", 1)
    drawn = _uniform(site, [site.dim(logits, 0), count, site.dim(logits, 1)], site.element(logits))
    noisy = site.unsqueeze(site.cast(logits, site.element(drawn)), 1) - site("Log", -site("Log", drawn))
    return site.cast(site("ArgMax", noisy, axis=2, keepdims=0), site.attribute("dtype", TensorProto.INT32))


def dropout(site: Site) -> list[str] | None:
    x, ratio, trains = site.inputs(3)
    if not trains or site.constant(trains) == np.False_:
        return None
    chance = site("Where", trains, site.cast(ratio or np.float32(0.5), TensorProto.FLOAT), 0)
    is_kept = _uniform(site, site.dims(x), TensorProto.FLOAT) >= chance
    return [x * site.cast(site.cast(is_kept, TensorProto.FLOAT) / (1 - chance), site.element(x)), is_kept]


def add_generator(graph: onnx.GraphProto) -> None:
    """If the graph draws from one: as its last input, and with one more call counted, as its last result."""
    if not any(GENERATOR in node.input for own in graphs_in(graph) for node in own.node):
        return
    step, counted = f"{GENERATOR} step", f"{GENERATOR} counted"
    graph.initializer.append(helper.make_tensor(step, INT64, [2], [0, 1]))
    graph.node.append(helper.make_node("Add", [GENERATOR, step], [counted]))
    graph.input.append(helper.make_tensor_value_info(GENERATOR, INT64, [2]))
    graph.output.append(helper.make_tensor_value_info(counted, INT64, [2]))
