"""torch-mlir takes declared sizes on trust: a `Range` that is said to have two elements has two, whatever its limit.

So where data gives an op's sizes, each call checks those that are declared for it. If some are left open there, those
that are declared for later values are forgotten, and inferred again.
"""

import onnx

from .rewriting import Site, graphs_in

_SIZE_OPERANDS = {
    "ConstantOfShape": slice(0, 1),
    "Range": slice(0, 3),
    **dict.fromkeys(("Expand", "OneHot", "Pad", "Reshape", "Split", "Tile"), slice(1, 2)),
    **dict.fromkeys(("Resize", "Slice"), slice(1, None)),
    "TopK": slice(1, 2),
    **dict.fromkeys(("Compress", "Loop", "NonMaxSuppression", "NonZero", "Unique"), slice(0, 2)),
}
"""The operands whose values give the sizes of an op's results."""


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


def check_declared_sizes(to_check: set[str], site: Site) -> None:
    """A twin of the node has no declared sizes. Only its shape is used."""
    if to_check.isdisjoint(site.node.output):
        return
    attributes = {given.name: onnx.helper.get_attribute_value(given) for given in site.node.attribute}
    twins = site.several(site.node.op_type, len(site.node.output), *site.node.input, **attributes)
    for twin, result in zip(twins, site.node.output):
        sizes = site.type(result).tensor_type.shape.dim
        if sizes and site.scope.facts.shape(twin) is None:
            site.scope.facts.declare(twin, site.element(result), [None] * len(sizes))
        for axis, size in enumerate(sizes if sizes and site.rank(twin) == len(sizes) else ()):
            if size.HasField("dim_value"):
                message = f"'{result}' is declared with a size of {size.dim_value} in dimension {axis}"
                site.check(site("Equal", site.value(site.dim(twin, axis)), size.dim_value), message)


def distrust_declared_sizes(graph: onnx.GraphProto) -> set[str]:
    """Also forgets the names of dimensions. It gives the values whose sizes are to be checked."""
    for value in (value for own in graphs_in(graph) for value in (*own.input, *own.value_info, *own.output)):
        for size in (size for size in value.type.tensor_type.shape.dim if size.dim_param or size.dim_value < 0):
            size.Clear()
    return _Walk(graph).to_check
