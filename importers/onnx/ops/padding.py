"""`Pad`. The converter crops wrongly, does not wrap, and mirrors or repeats only along the last few axes."""

from collections.abc import Callable

import numpy as np

from ..rewriting import Operand, Refusal, Site, Value, integers

_PAST_THE_END = 1 << 62


def _gathered(site: Site, x: str, axis: int, before: int, after: int) -> Value:
    """Along one axis, in any mode but `constant`."""
    size, mode = site.dim(x, axis), site.attribute("mode")
    places, last = site("Range", np.int64(-before), site.value(size + after), np.int64(1)), site.value(size - 1)
    if mode == "wrap":
        places %= size
    elif mode == "edge":
        places = site("Min", site("Max", places, 0), last)
    else:
        places = site("Abs", (places + last) % site("Max", last * 2, 1) - last)
    return site("Gather", x, places, axis=axis)


def _converter_has_the_mode(site: Site, padded_axes: np.ndarray) -> bool:
    mode = site.attribute("mode", "constant")
    if mode in ("constant", "wrap"):
        return mode == "constant"
    rank = site.rank(site.node.input[0])
    reached = rank - (padded_axes % rank).min(initial=rank)
    return bool(reached <= 2 if mode == "reflect" else reached <= 3 and rank > 1)


def _pad_and_crop(site: Site, pads: Operand, crop: Callable[[str], str]) -> str:
    """A constant is padded first, since one end may crop what the other adds. The other modes see only what is left."""
    x, _, value, chosen = site.inputs(4)
    settings = [value, chosen][: 2 if chosen else bool(value)]
    if site.attribute("mode", "constant") == "constant":
        return crop(site.again(x, pads, *settings)[0])
    return site.again(crop(x), pads, *settings)[0]


def _pad_by_data(site: Site, amounts: str, axes: np.ndarray) -> str:
    zero = np.int64(0)
    cuts = site("Max", site("Neg", amounts), zero)
    starts, stops = (site("Slice", cuts, integers(first), integers(first + axes.size)) for first in (0, axes.size))
    ends = site("Where", site("Greater", stops, zero), site("Neg", stops), np.int64(_PAST_THE_END))
    return _pad_and_crop(site, site("Max", amounts, zero), lambda x: site("Slice", x, starts, ends, axes))


def _pad_by_constants(site: Site, amounts: np.ndarray, axes: np.ndarray) -> str | None:
    (starts, stops), pads = np.maximum(-amounts, 0).reshape(2, -1), np.maximum(amounts, 0)
    crops, (befores, afters) = amounts.min(initial=0) < 0, pads.reshape(2, -1)

    def crop(x: str) -> str:
        return site("Slice", x, starts, np.where(stops > 0, -stops, _PAST_THE_END), axes) if crops else x

    if _converter_has_the_mode(site, axes[befores + afters > 0]):
        return _pad_and_crop(site, pads, crop) if crops else None
    x = crop(site.node.input[0])
    for axis, before, after in zip(axes.tolist(), befores.tolist(), afters.tolist()):
        x = _gathered(site, x, axis, before, after) if before or after else x
    return x


def pad(site: Site) -> str | None:
    """A negative amount crops. Amounts that follow from sizes are left to the analysis of sizes, and its check."""
    x, given, _, chosen = site.inputs(4)
    amounts, axes = site.constant(given), site.constant(chosen)
    if amounts is not None and (axes is not None or not chosen):
        return _pad_by_constants(site, amounts, np.arange(amounts.size // 2) if axes is None else axes.astype(np.int64))
    if site.attribute("mode") == "wrap":
        raise Refusal("to wrap, its amounts and axes must be constants")
    if (chosen and axes is None) or not site.depends_on_data(given):
        return None
    return _pad_by_data(site, given, np.arange(len(site.shape(x))) if axes is None else axes.astype(np.int64))
