"""`RoiAlign`, as a loop over the regions, since each may have its own number of samples."""

from typing import NamedTuple

from onnx import TensorProto

from ...rewriting import Count, Site, Value
from ..control import Trip, loop

INT64 = TensorProto.INT64


class _Taps(NamedTuple):
    """Along one axis. For each bin, a row with the two neighbours of each of its samples."""

    pixels: Value
    weights: Value
    samples: Value


def _taps(site: Site, start: Value, end: Value, bins: int, size: Count) -> _Taps:
    """A sample more than a pixel outside counts as zero. So does the one that an empty region is given."""
    element, is_centred = site.element(start), site.attribute("coordinate_transformation_mode") != "output_half_pixel"
    start, end = (x * site.attribute("spatial_scale", 1.0) - (0.5 if is_centred else 0.0) for x in (start, end))
    width, ratio = (
        (end - start if is_centred else site("Max", end - start, 1.0)) / bins,
        site.attribute("sampling_ratio", 0),
    )
    wanted = site.value(ratio) if ratio > 0 else site.cast(site("Ceil", width), INT64)
    count, last = site("Max", wanted, 1), site.cast(site.value(size - 1), element)
    taps = site.numbers(count * 2)
    firsts, steps, sides = (site.cast(x, element) for x in (site.numbers(bins), taps // 2, taps % 2))
    places = site.unsqueeze(start + firsts * width, 1) + (steps + 0.5) * width / site.cast(count, element)
    counts = site.cast((places >= -1.0) & (places <= last + 1.0) & (wanted > 0), element)
    neighbours = site("Floor", places := site("Min", site("Max", places, 0.0), last)) + sides
    weights = (1.0 - site("Abs", places - neighbours)) * counts
    return _Taps(site.cast(site("Min", neighbours, last), INT64), weights, site.cast(count, element))


def align_regions(site: Site) -> str:
    """The standard's maximum is that of the weighted neighbours, and not of the samples."""
    x, regions, images = site.inputs(3)
    batch, channels, height, width = site.dims(x)
    planes = site.reshape(site("Transpose", site.real(x), perm=[1, 0, 2, 3]), channels, batch * height * width)
    bins = [site.attribute(f"output_{side}", 1) for side in ("height", "width")]

    def body(inner: Site, number: Value, _: list[Value]) -> Trip:
        def on_a_grid(of_rows: Value, of_columns: Value) -> tuple[Value, Value]:
            return inner.unsqueeze(of_rows, 1, 3), inner.unsqueeze(of_columns, 0, 2)

        region, image = inner.real(inner("Gather", regions, number)), inner("Gather", images, number)
        inner.check((image >= 0) & (image < inner.value(batch)), "the index of an image is outside the batch")
        left, top, right, bottom = (inner.item(region, corner) for corner in range(4))
        rows, columns = _taps(inner, top, bottom, bins[0], height), _taps(inner, left, right, bins[1], width)
        (y, x), (along_y, along_x) = on_a_grid(rows.pixels, columns.pixels), on_a_grid(rows.weights, columns.weights)
        values = inner("Gather", planes, (image * inner.value(height) + y) * inner.value(width) + x, axis=1)
        if site.attribute("mode", "avg") == "avg":
            pooled = inner.reduce("ReduceSum", values * (along_y * along_x), [3, 4]) / (rows.samples * columns.samples)
        else:
            pooled = inner.reduce("ReduceMax", values * (along_y * along_x), [3, 4])
        return Trip([], [inner.squeeze(pooled, 3, 4)])

    return site.cast(loop(site, site.dim(regions, 0), [], body)[0], site.element(x))
