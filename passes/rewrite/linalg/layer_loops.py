"""Keeps the first of some layers, as the body of a loop.

    %a = linalg.matmul ins(%x, %w0)
    %b = linalg.matmul ins(%a, %w1)

becomes

    %b = scf.for %i = 0 to 2 iter_args(%state = %x) { linalg.matmul ins(%state, tensor.extract_slice %stack[%i]) }

Constants are stacked. An `scf.index_switch` picks any other tensor that differs, such as weights that are arguments.
It also picks the buffer of a layer's cache, into which the layer then writes its rows.

A mask that all layers read is made again in the loop, where a band can make it row by row. An assertion has the first
layer's place, and its message says that it may be a later one.
"""

from collections.abc import Container, Sequence

from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.tensors.layers import Across, Layers, are_equal_constants, better_made_again
from ....base.weights import Weight, stacked
from ....dialect.bindings import attribute, collect, types_of
from ....dialect.builder import SLICE_LISTS, Builder, replace_op, slice_lists
from ....dialect.constants import has_bytes, is_weight, weight_constant, weight_in
from ....dialect.handles import Operation, Value
from ....dialect.plan import LAYERS


def _differing(function: Function, layers: Layers) -> list[Across]:
    return [own for own in layers.outer if len({*own}) > 1 and not are_equal_constants(function, own)]


def _weights(function: Function, values: Across, ops: set[Op]) -> list[Weight] | None:
    """If they are constants that nothing else needs, so that to stack them stores nothing twice."""
    snapshot, weights = function.snapshot, []
    for value in values:
        maker = snapshot.defining_op(value)
        contents = attribute(maker.handle, "value") if maker and maker.name == "arith.constant" else None
        if maker is None or contents is None or not has_bytes(contents) or not ops.issuperset(snapshot.users[value]):
            return None
        weights.append(weight_in(contents, maker.location))
    is_plain = snapshot.types[values[0]].encoding is None
    return weights if is_plain and len({*values}) == len(values) else None


def picks_a_weight(function: Function, layers: Layers) -> bool:
    """What a switch picks cannot be paged."""
    ops = {op for layer in layers.ops for op in layer}
    picked = (own for own in _differing(function, layers) if not _weights(function, own, ops))
    makers = filter(None, (function.snapshot.defining_op(value) for own in picked for value in own))
    return any(op.name == "arith.constant" and is_weight(attribute(op.handle, "value")) for op in makers)


def _stack(b: Builder, weights: list[Weight], like: Value) -> Value:
    type_ = b.ir.RankedTensorType.get([len(weights), *like.type.shape], like.type.element_type)
    return weight_constant(b, stacked(weights), type_, "layers")


def _layer_of(b: Builder, stack: Value, index: Value) -> Value:
    (_, *shape), unknown = stack.type.shape, b.ir.ShapedType.get_dynamic_size()
    lists = dict(zip(SLICE_LISTS, ([unknown, *[0] * len(shape)], [1, *shape], [1] * (1 + len(shape)))))
    type_ = b.ir.RankedTensorType.get([1, *shape], stack.type.element_type)
    one = b.op("tensor.extract_slice", [stack, index], [type_], lists, [1, 1, 0, 0]).result
    return b.collapse_shape(one, [2, *[1] * (len(shape) - 1)] if shape else [])


def _picked(b: Builder, index: Value, cases: Sequence[Sequence[Value]]) -> list[Value]:
    """The first region of a switch is its default."""
    numbers = {"cases": list(range(1, len(cases)))}
    switch = b.op("scf.index_switch", [index], types_of(cases[0]), numbers, regions=len(cases))
    for number, values in enumerate(cases):
        b.inside(b.ir.Block.create_at_start(switch.regions[number])).op("scf.yield", values)
    return list(switch.results)


def _buffer_of(b: Builder, cache: Value) -> Value:
    return b.value("bufferization.to_buffer", [cache], b.ir.MemRefType.get(cache.type.shape, cache.type.element_type))


def _contents(b: Builder, buffer: Value) -> Value:
    type_ = b.ir.RankedTensorType.get(buffer.type.shape, buffer.type.element_type)
    return b.value("bufferization.to_tensor", [buffer], type_, restrict=b.ir.UnitAttr.get())


def _write_rows(insertion: Operation, buffer: Value) -> None:
    """In the place of a `tensor.insert_slice`."""
    b, rows = Builder.before(insertion), insertion.operands[0]
    writable = {"writable": b.ir.UnitAttr.get()}
    b.op("bufferization.materialize_in_destination", [rows, b.subview(buffer, *slice_lists(insertion))], [], writable)
    replace_op(insertion, [_contents(b, buffer)])


def roll(function: Function, layers: Layers, replaced: dict[Value, Value]) -> list[Op]:
    """Returns the ops that are left without a use. `replaced` has, and gets, the results of other loops."""
    values, ops = function.snapshot.values, {op for layer in layers.ops for op in layer}
    outside = Builder.before(layers.ops[-1][-1].handle, layers.ops[0][-1].location)
    sunk = better_made_again(function, layers)
    differing = _differing(function, layers)
    found = {own: weights for own in differing if (weights := _weights(function, own, ops))}
    stacks = {values[own[0]]: _stack(outside, weights, values[own[0]]) for own, weights in found.items()}
    others = [[replaced.get(values[value], values[value]) for value in own] for own in differing if own not in found]

    def body(b: Builder, index: Value, states: list[Value]) -> list[Value]:
        mapping = dict(zip([own[0] for own in others], _picked(b, index, [*zip(*others)]) if others else ()))
        mapping |= {first: _layer_of(b, stack, index) for first, stack in stacks.items()}
        mapping |= zip(firsts, states)
        picked = _picked(b, index, [*zip(*buffers)]) if buffers else []
        copies = {op: b.clone(op.handle, mapping) for op in (*sunk, *layers.ops[0])}
        for cache, buffer in zip(layers.caches, picked):
            _write_rows(copies[cache.updates[0]], buffer)
        return [mapping[values[own.results[0]]] for own in layers.carried]

    buffers = [[_buffer_of(outside, values[argument]) for argument in cache.arguments] for cache in layers.caches]
    firsts = [replaced.get(values[own.first], values[own.first]) for own in layers.carried]
    results = outside.loop(0, len(layers.ops), 1, body, firsts)
    loop = results[0].owner
    loop.attributes[LAYERS] = outside.attr(len(layers.ops))
    for assertion in collect(loop, "cf.assert"):  # It has the place of the first layer's.
        message = assertion.attributes["msg"].value_bytes + b", here or in a later layer"
        assertion.attributes["msg"] = outside.ir.StringAttr.get(message)
    for own, result in zip(layers.carried, results):
        values[own.results[-1]].replace_all_uses_with(result)
        replaced[values[own.results[-1]]] = result
    for cache, own_buffers in zip(layers.caches, buffers):
        for update, buffer in zip(cache.updates, own_buffers):
            update.handle.result.replace_all_uses_with(_contents(outside, buffer))
    constants = (function.snapshot.defining_op(value) for own in layers.outer for value in own)
    return [*ops, *sunk, *(op for op in constants if op and op.name == "arith.constant")]


def make_again_behind(function: Function, layers: Layers, rolled: Container[Op]) -> None:
    """What the loop makes for itself would else be whole meanwhile, for the ops that follow it."""
    snapshot, sunk, end = function.snapshot, better_made_again(function, layers), layers.ops[-1][-1]
    users = {user for op in sunk for value in op.results for user in snapshot.users[value]}
    if later := [user for user in users if user.point > end.point and user not in rolled]:
        b, mapping = Builder.after(end.handle), dict[Value, Value]()
        for op in sunk:
            b.clone(op.handle, mapping)
        for user in later:
            Builder.remap(user.handle, mapping)
