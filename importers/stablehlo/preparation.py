"""What JAX's own MLIR does to a program before the converter sees it. Few programs need that."""

import re
from typing import cast

from ...base.errors import BufplanError
from ...dialect.bindings import collect, ir_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Attribute, Operation
from ..extras import require
from ..job import Job

_NEEDS_IT = re.compile(rb"chlo\.|sdy\.|stablehlo\.(?:dot|convolution).*ui\d|^ *\}\).*complex<", re.MULTILINE)
_PRODUCTS = ("stablehlo.dot", "stablehlo.dot_general", "stablehlo.convolution")


def _widen_unsigned_factors(product: Operation) -> None:
    """The converter would extend them with their sign."""
    element = product.result.type.element_type
    for position, factor in enumerate(product.operands):
        if factor.type.element_type != element and str(factor.type.element_type).startswith("ui"):
            b = Builder.before(product)
            wide = b.ir.RankedTensorType.get(factor.type.shape, element, loc=product.location)
            product.operands[position] = b.value("stablehlo.convert", [factor], wide)


def _refuse_infinite_complex_padding(window: Operation, job: Job) -> None:
    """The converter joins the padding with itself, which gives a NaN. XLA leaves it out."""
    start = window.operands[-1].owner
    is_constant = getattr(start, "name", None) == "stablehlo.constant" and "complex<" in str(start.result.type)
    is_infinite = is_constant and "0x" in str(start)  # Only such a number is printed as its bits.
    if is_infinite and "padding" in window.attributes:
        raise BufplanError("cannot lower 'stablehlo.reduce_window': it pads with a complex infinity", job.name)


def _drop_sharding(root: Operation) -> None:
    """There is one device. JAX tells how it would spread each array of random keys all the same."""

    ir = ir_of(root)

    def others(table: Attribute) -> Attribute:
        return ir.DictAttr.get({entry.name: entry.attr for entry in table if not entry.name.startswith("sdy.")})

    for op in collect(root, "sdy.sharding_constraint", "sdy.mesh"):
        replace_op(op, op.operands)
    for function in collect(root, "func.func"):
        for name in (name for name in ("arg_attrs", "res_attrs") if name in function.attributes):
            function.attributes[name] = ir.ArrayAttr.get([*map(others, function.attributes[name])])


def prepared(text: bytes, job: Job) -> bytes:
    """JAX has functions such as `erfc` and `square` in CHLO, a dialect that only its own MLIR can expand."""
    if not _NEEDS_IT.search(text):
        return text
    require("jax", "this StableHLO", job.name, "jax")
    from jax.interpreters.mlir import make_ir_context
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir.dialects import stablehlo

    stablehlo.register_stablehlo_passes()
    with make_ir_context():
        try:
            module = ir.Module.parse(text)
            passmanager.PassManager.parse("builtin.module(func.func(chlo-legalize-to-stablehlo))").run(module.operation)
        except ir.MLIRError:
            return text  # The converter names the cause and the place.
        root = cast(Operation, module.operation)
        _drop_sharding(root)
        for product in collect(root, *_PRODUCTS):
            _widen_unsigned_factors(product)
        for window in collect(root, "stablehlo.reduce_window"):
            _refuse_infinite_complex_padding(window, job)
        return root.get_asm(binary=True, enable_debug_info=True)
