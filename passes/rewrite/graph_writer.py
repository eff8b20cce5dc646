"""Writes a tensor graph back as the body of its function."""

from ...analysis.program import Function
from ...analysis.snapshot import ValueId
from ...analysis.tensor_graph import Graph, Node, Tensor, outer_operands
from ...dialect.bindings import collect
from ...dialect.builder import Builder
from ...dialect.handles import Operation, Type, Value


def write_graph(function: Function, graph: Graph, tensors: dict[ValueId, Tensor]) -> None:
    snapshot, block = function.snapshot, function.snapshot.blocks[0]
    values = {tensors[argument]: snapshot.values[argument] for argument in block.arguments}
    b = Builder.before(block.ops[-1].handle)
    for node in graph.nodes:
        inputs = [values[tensor] for tensor in node.inputs]
        if node.op is None or node.kind == "concat":
            op = _create(b, node, inputs)
        else:
            b.location = node.op.location
            count = len(node.op.handle.operands)
            nested = zip(outer_operands(function, node.op)[count:], inputs[count:])
            op = b.clone(node.op.handle, {snapshot.values[old]: new for old, new in nested})
            for position in range(count):
                op.operands[position] = inputs[position]
            if node.kind not in ("other", "view"):
                _resize(b, node, op)
        values.update(zip(node.outputs, op.results))
    for old in reversed(block.ops):
        old.handle.erase()
    function.changed()


def _type(b: Builder, tensor: Tensor) -> Type:
    return b.ir.RankedTensorType.get(list(tensor.shape or ()), tensor.element)


def _create(b: Builder, node: Node, inputs: list[Value]) -> Operation:
    output = node.outputs[0]
    if node.kind == "concat":
        return b.op("tensor.concat", inputs, [_type(b, output)], {"dim": node.detail})
    sizes = list((node.inputs[0] if node.kind == "insert" else output).shape or ())
    attributes = {"static_offsets": list(node.offsets), "static_sizes": sizes, "static_strides": [1] * len(sizes)}
    name = "tensor.insert_slice" if node.kind == "insert" else "tensor.extract_slice"
    return b.op(name, inputs, [_type(b, output)], attributes, segments=[1] * len(inputs) + [0, 0, 0])


def _resize(b: Builder, node: Node, op: Operation) -> None:
    shape = list(node.outputs[0].shape or ())
    op.result.set_type(_type(b, node.outputs[0]))
    if node.kind == "expand":
        op.attributes["static_output_shape"] = b.attr(shape)
    elif node.kind == "pad":
        op.attributes["static_low"] = b.attr(list(node.offsets))
        op.attributes["static_high"] = b.attr(
            [n - low - m for n, low, m in zip(shape, node.offsets, node.inputs[0].shape or ())]
        )
    elif node.kind == "linalg" and any(node.offsets):
        for index in collect(op, "linalg.index"):
            if start := node.offsets[index.attributes["dim"].value]:
                shifted = Builder.after(index).binary("addi", index.result, start)
                index.result.replace_all_uses_except(shifted, shifted.owner.operation)
