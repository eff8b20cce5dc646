"""PyTorch's decomposition reads the first pixel for each one outside, times zero. A NaN there would spread."""

import torch
from torch import Tensor

_BILINEAR, _NEAREST = 0, 1
_ZEROS, _BORDER = 0, 1
_SHARPNESS = -0.75  # Of the cubic kernel.


def _reflected(place: Tensor, size: int, has_corners: bool) -> Tensor:
    first, span = (0, size - 1) if has_corners else (-0.5, size)
    period = torch.sym_max(2 * span, 1)
    rest = torch.remainder(place - first, period)
    return torch.minimum(rest, period - rest) + first


def _taps(grid: Tensor, size: int, mode: int, padding: int, has_corners: bool) -> list[tuple[Tensor, Tensor | int]]:
    """Along one axis, each pixel that counts, with its weight."""

    def padded(place: Tensor) -> Tensor:
        if padding == _ZEROS:
            return place
        return (place if padding == _BORDER else _reflected(place, size, has_corners)).clamp(0, size - 1)

    def cubic(gap: Tensor, is_near: bool) -> Tensor:
        near = ((_SHARPNESS + 2) * gap - (_SHARPNESS + 3)) * gap * gap + 1
        return near if is_near else (((gap - 5) * gap + 8) * gap - 4) * _SHARPNESS

    place = (grid + 1) * (size - 1) / 2 if has_corners else ((grid + 1) * size - 1) / 2
    if mode == _NEAREST:
        return [(padded(place).round(), 1)]
    place = padded(place) if mode == _BILINEAR else place
    before = place.floor()
    share = place - before
    if mode == _BILINEAR:
        return [(before, 1 - share), (before + 1, share)]
    return [(padded(before + step), cubic((share - step).abs(), step in (0, 1))) for step in range(-1, 3)]


def sample_grid(images: Tensor, grid: Tensor, mode: int = 0, padding: int = 0, has_corners: bool = False) -> Tensor:
    count, channels, height, width = images.shape
    wide = torch.promote_types(images.dtype, torch.float32)
    image, channel = torch.arange(count).view(-1, 1, 1, 1), torch.arange(channels).view(1, -1, 1, 1)
    across, down = (
        _taps(grid[:, None, :, :, axis].to(wide), size, mode, padding, has_corners)
        for axis, size in enumerate((width, height))
    )

    def pixel(y: Tensor, x: Tensor) -> Tensor:
        is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        row, column = (torch.where(is_inside, place, 0).long() for place in (y, x))
        return torch.where(is_inside, images[image, channel, row, column].to(wide), 0)

    first, *others = (pixel(y, x) * (y_weight * x_weight) for y, y_weight in down for x, x_weight in across)
    return sum(others, first).to(images.dtype).contiguous()
