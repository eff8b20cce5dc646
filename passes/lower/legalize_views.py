"""Upstream's `expand-strided-metadata` takes the wrong dimensions of some views, and aborts on others.

    %row = memref.subview %a[2, 0] [1, 8] [1, 1]

becomes

    %row = memref.reinterpret_cast %base to offset: [16], sizes: [8], strides: [1]
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from ...analysis.flow.program import Program
from ...dialect.bindings import collect, reassociation
from ...dialect.builder import Builder, Index, replace_op, slice_lists
from ...dialect.handles import Operation
from ...dialect.types import layout_of
from .._base import Pass, register_pass


class _Axis(NamedTuple):
    size: Index
    stride: Index

    @property
    def is_unit(self) -> bool:
        return isinstance(self.size, int) and self.size == 1


def _subview(b: Builder, op: Operation, source: Sequence[_Axis]) -> list[_Axis]:
    _, sizes, steps = slice_lists(op)
    axes = (_Axis(size, b.mul(axis.stride, step)) for axis, size, step in zip(source, sizes, steps))
    moving = (axis for axis in axes if not axis.is_unit)
    return [_Axis(1, 1) if size == 1 else next(moving) for size in op.result.type.shape]


def _expand(b: Builder, op: Operation, source: Sequence[_Axis]) -> list[_Axis]:
    given = iter(list(op.operands)[1:])
    axes = [_Axis(size if size >= 0 else next(given), 1) for size in op.attributes["static_output_shape"]]
    for group, (_, stride) in zip(reassociation(op), source):
        for d in reversed(group):
            axes[d] = axes[d]._replace(stride=stride)
            stride = b.mul(stride, axes[d].size)
    return axes


def _collapse(b: Builder, op: Operation, source: Sequence[_Axis]) -> list[_Axis]:
    def join(major: _Axis, minor: _Axis) -> _Axis:
        """The stride of a dimension of size one means nothing."""
        if isinstance(minor.size, int):
            stride = major.stride if minor.is_unit else minor.stride
        else:
            stride = b.select(b.compare("eq", minor.size, 1), major.stride, minor.stride)
        return _Axis(b.mul(major.size, minor.size), stride)

    return [reduce(join, (source[d] for d in group)) for group in reassociation(op)]


_VIEWS = {"memref.subview": _subview, "memref.expand_shape": _expand, "memref.collapse_shape": _collapse}


def _spell_out(op: Operation) -> None:
    b, source = Builder.before(op), op.operands[0]
    base, start, *strides = b.metadata(source)
    offset = b.dot(slice_lists(op)[0], strides, start) if op.name == "memref.subview" else start
    axes = _VIEWS[op.name](b, op, [_Axis(b.dim(source, d), stride) for d, stride in enumerate(strides)])
    replace_op(op, [b.strided_view(base, op.result.type, offset, [a.size for a in axes], [a.stride for a in axes])])


@register_pass("legalize-views")
class LegalizeViews(Pass):
    """Turn subviews and reshapes of strided memrefs into `memref.reinterpret_cast`."""

    def run(self, program: Program) -> None:
        for op in collect(program.root, *_VIEWS):
            if layout_of(op.operands[0].type) and layout_of(op.result.type):
                _spell_out(op)
        program.changed()
