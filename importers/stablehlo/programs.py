"""StableHLO text, and what JAX lowers to it, by StableHLO's own converter."""

from __future__ import annotations

import re
from types import ModuleType
from typing import TYPE_CHECKING

from ...dialect.bindings import attribute, body_of, ir_of, signature_of, update_signature
from ...dialect.handles import Module, Operation, Type
from ..converters.torch_mlir_opt import convert, run_converter
from ..entry import Port, describe, entry_of
from ..extras import require
from ..job import Job
from .preparation import prepared
from .repairs import repair

if TYPE_CHECKING:
    from jax.stages import ArgInfo, Lowered

_PIPELINE = "inline,func.func(stablehlo-legalize-deprecated-ops),stablehlo-legalize-to-linalg"
_TO_SIGNLESS = "stablehlo-convert-to-signless"
"""It comes last, since the converter must see which integers are unsigned."""
_SIGNATURE = re.compile(rb"function_type = \((.*?)\) -> (.*?), (?:res_attrs|sym_name)(?!.*\"private\")")


def _unsigned_ports(generic_text: bytes) -> list[list[bool]]:
    """Of the first public function: for each argument, and for each result."""
    signature = _SIGNATURE.search(generic_text)
    sides = (re.findall(rb"[\w!]+(?:<[^>]*>+)?", side) for side in (signature.groups() if signature else (b"", b"")))
    return [[bool(re.search(rb"ui\d", type_)) for type_ in side] for side in sides]


def import_text(text: bytes, job: Job) -> Module:
    """Of StableHLO, or of linalg with ops of `tm_tensor`."""
    require("jax", "StableHLO", job.name, "torch_mlir")
    job.progress("converting the model")
    is_foreign = b"stablehlo." in text or b"chlo." in text
    with_signs = run_converter(prepared(text, job) if is_foreign else text, _PIPELINE, job.name)
    module = convert(with_signs, _TO_SIGNLESS, job.name, job.context)
    with job.context, module.operation.location:
        main = entry_of(module)
        if is_foreign:
            repair(module.operation)
        locations: list = [argument.location for argument in body_of(main).arguments]
        names = (place.name_str if place.is_a_name() else None for place in locations)
        inputs, outputs = _unsigned_ports(with_signs)
        describe(
            main, [Port(name, (), flag) for name, flag in zip(names, inputs)], [Port(None, (), f) for f in outputs]
        )
    return module


def _restore_arguments(function: Operation, kept: list[int], shapes: list[ArgInfo]) -> None:
    """JAX drops the arguments that nothing uses, but its callers still pass them."""
    ir, block = ir_of(function), body_of(function)
    old = dict(
        zip(kept, zip(list(block.arguments), attribute(function, "arg_attrs") or [ir.DictAttr.get({})] * len(kept)))
    )
    marks = []
    for position, shape in enumerate(shapes):
        if position in old:
            argument, mark = old[position]
            argument.replace_all_uses_with(block.add_argument(argument.type, argument.location))
        else:
            mark = ir.DictAttr.get({})
            block.add_argument(_type_of(ir, shape), function.location)
        marks.append(mark)
    for _ in kept:
        block.erase_argument(0)
    function.attributes["arg_attrs"] = ir.ArrayAttr.get(marks)
    update_signature(function)


def _type_of(ir: ModuleType, array: ArgInfo) -> Type:
    import jax

    if array.dtype.name.startswith("key<"):
        array = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(array.shape, array.dtype))
    name, bits = array.dtype.name, 8 * array.dtype.itemsize
    special = {"bool": "i1", "bfloat16": "bf16", "complex64": "complex<f32>", "complex128": "complex<f64>"}
    element = special.get(name, f"{'f' if array.dtype.kind == 'f' else 'i'}{bits}")
    return ir.RankedTensorType.get(list(array.shape), ir.Type.parse(element))


def import_lowered(lowered: Lowered, text: bytes, job: Job) -> Module:
    from jax import tree

    module, arguments = import_text(text, job), tree.leaves(lowered.args_info)
    with job.context, module.operation.location:
        main = entry_of(module)
        if len(signature_of(main)[0]) < len(arguments):
            _restore_arguments(main, sorted(lowered._lowering.compile_args["kept_var_idx"]), arguments)
        sides = arguments, tree.leaves(lowered.out_info)
        describe(main, *([Port(None, (), str(array.dtype).startswith("uint")) for array in side] for side in sides))
    return module
