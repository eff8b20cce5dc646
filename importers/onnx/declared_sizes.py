"""torch-mlir takes declared sizes on trust: a `Range` that is said to have two elements has two, whatever its limit.

So where data gives an op's sizes, each call checks those that are declared for it. If some are left open there, those
that are declared for later values are forgotten, and inferred again.
"""

from functools import partial

import numpy as np
import onnx
from torch_mlir import ir
from torch_mlir.dialects import torch

from ...dialect.bindings import collect
from .rewriting import Site, rewrite

_SIZE_OPERANDS = {
    "ConstantOfShape": slice(0, 1),
    "Range": slice(0, 3),
    **dict.fromkeys(("Expand", "OneHot", "Pad", "Reshape", "Split", "Tile"), slice(1, 2)),
    **dict.fromkeys(("Resize", "Slice"), slice(1, None)),
}
"""The operands whose values give the sizes of an op's results."""
_DOMAIN, _ASSERT = "bufplan", "BufplanAssert"


def _is_static(value: onnx.ValueInfoProto | None) -> bool:
    if value is None or not value.type.tensor_type.HasField("shape"):
        return False
    return all(size.HasField("dim_value") for size in value.type.tensor_type.shape.dim)


class _Walk:
    """Sorts the values by what data decides of them, and forgets the sizes that no call checks."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.to_check, self._from_data, self._open = set[str](), set[str](), set[str]()
        self._visit(graph)

    def _visit(self, graph: onnx.GraphProto) -> None:
        declared = {value.name: value for value in (*graph.value_info, *graph.output)}
        self._from_data.update(given.name for given in graph.input)
        for node in graph.node:
            reads, results = {*node.input}, [*filter(None, node.output)]
            for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
                self._visit(body)
                reads.update(result.name for result in body.output)
            if self._from_data.intersection(node.input[_SIZE_OPERANDS.get(node.op_type, slice(0))]):
                self.to_check.update(results)
                self._open.update(name for name in results if not _is_static(declared.get(name)))
            elif reads & self._open:
                self._open.update(results)
            if reads & (self._open if node.op_type in ("Shape", "Size") else self._from_data):
                self._from_data.update(results)
        for value in (*graph.value_info, *graph.output):
            if value.name in self._open and value.name not in self.to_check:
                for size in value.type.tensor_type.shape.dim:
                    size.ClearField("dim_value")


def _check(to_check: set[str], site: Site) -> None:
    """A twin of the node has only the declared rank. Only its shape is used."""
    if to_check.isdisjoint(site.node.output):
        return
    for twin, result in zip(site.again(*site.node.input), site.node.output):
        sizes = site.type(result).tensor_type.shape.dim
        if sizes:
            site.declared.append(onnx.helper.make_tensor_value_info(twin, site.element(result), [None] * len(sizes)))
        for axis, size in enumerate(sizes):
            if size.HasField("dim_value"):
                agrees = site("Equal", site("Gather", site("Shape", twin), np.int64(axis)), np.int64(size.dim_value))
                message = f"'{result}' is declared with a size of {size.dim_value} in dimension {axis}"
                site.several(_ASSERT, 0, agrees, domain=_DOMAIN, message=message)


def distrust_declared_sizes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Also infers the types."""
    to_check = _Walk(model.graph).to_check
    if not to_check:
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
    model.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))
    return onnx.shape_inference.infer_shapes(rewrite(model, partial(_check, to_check)), data_prop=True)


def lower_assertions(module: ir.Module) -> None:
    """ONNX has none, so they come to the torch dialect as ops of our own."""
    for op in collect(module.operation, "torch.operator"):
        if op.attributes["name"].value == f"onnx.{_ASSERT}":
            with op.location, ir.InsertionPoint(op):
                torch.runtime_assert(torch.aten_Bool_Tensor(op.operands[0]), op.attributes["torch.onnx.message"])
            op.erase()
