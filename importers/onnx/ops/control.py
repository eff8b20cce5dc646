"""Branches and loops, with the types of their bodies inferred. A loop carries the results that it stacks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from ....base.polynomial import Size
from ..folding import Shape
from ..functions import inline_graph
from ..rewriting import ENDLESS, FOR, OURS, WHILE, Count, Refusal, Site, Value

_Types = Sequence[tuple[int, Shape]]


class Trip(NamedTuple):
    carried: Sequence[str]
    rows: Sequence[str] = ()
    """One of each stacked result."""
    goes_on: str | None = None


Body = Callable[[Site, Value, list[Value]], Trip]
"""From the number of a trip, and what the loop carries."""


def _as_graph(inner: Site, arguments: Sequence[str], results: Sequence[str]) -> onnx.GraphProto:
    """Its results get names of their own, since they may be values from outside."""
    ends = [inner.new_node("Identity", 1, [result], {}) for result in results]
    for end in ends:
        inner.scope.keep(end)
    inputs = [onnx.ValueInfoProto(name=str(name)) for name in arguments]
    graph = helper.make_graph([], "body", inputs, [onnx.ValueInfoProto(name=end.output[0]) for end in ends])
    inner.scope.finish(graph)
    return graph


def _common(first: Shape, second: Shape) -> Shape:
    if len(first) != len(second):
        raise Refusal("the rank of a value depends on the way that a call takes")
    return [a if a == b else None for a, b in zip(first, second)]


def _with_results(site: Site, node: onnx.NodeProto, types: _Types) -> list[Value]:
    for result, (element, shape) in zip(node.output, types):
        site.scope.facts.declare(result, element, shape)
    site.scope.keep(node, has_types=True)
    return [*map(site.value, node.output)]


def branch(site: Site) -> Sequence[str]:
    (condition,), names = site.inputs(1), ("then_branch", "else_branch")
    if (known := site.constant(condition)) is not None:
        return inline_graph(site, site.attribute(names[not known.all()]), [])
    arms = [Site(site.node, site.scope.inner()) for _ in names]
    results = [inline_graph(arm, site.attribute(name), []) for arm, name in zip(arms, names)]
    types = [(arms[0].element(a), _common(arms[0].sizes(a), arms[1].sizes(b))) for a, b in zip(*results)]
    graphs = {name: _as_graph(arm, [], own) for name, arm, own in zip(names, arms, results)}
    return _with_results(site, site.new_node("If", len(types), [site.reshape(condition)], graphs), types)


def _enter(site: Site, types: _Types) -> tuple[Site, list[Value]]:
    """The body of a loop, with its arguments: the number of the trip, and values of these types."""
    inner = Site(site.node, site.scope.inner())
    arguments = [inner.value(inner.new_name()) for _ in range(1 + len(types))]
    for argument, (element, shape) in zip(arguments, [(TensorProto.INT64, []), *types]):
        inner.scope.facts.declare(argument, element, shape)
    return inner, arguments


def _as_count(site: Site, size: Size) -> Count:
    if not isinstance(size, int) and size not in site.scope.facts.origins:
        raise Refusal("the shape of a result that it stacks is not known ahead of the loop")
    return size if isinstance(size, int) else site.dim(*site.scope.facts.origins[size])


def _counted(site: Site, count: Count, firsts: Sequence[str], types: _Types, body: Body) -> list[Value]:
    inner, arguments = _enter(site, types)
    graph = _as_graph(inner, arguments, body(inner, arguments[0], arguments[1:]).carried)
    node = site.new_node(FOR, len(types), [site.value(count), *firsts], {"body": graph, "domain": OURS})
    return _with_results(site, node, types)


def _open_ended(
    site: Site, most: Count, enters: str | None, firsts: Sequence[str], types: _Types, body: Body
) -> list[Value]:
    """It carries the number of the trip too, since the converter gives such a loop none."""

    def goes_on(own: Site, number: Value, flag: str | None) -> Value:
        return number < own.value(most) if flag is None else (number < own.value(most)) & own.reshape(flag)

    types = [(TensorProto.INT64, []), *types]
    inner, arguments = _enter(site, types)
    trip, following, zero = body(inner, arguments[1], arguments[2:]), arguments[1] + 1, site.value(0)
    graph = _as_graph(inner, arguments, [goes_on(inner, following, trip.goes_on), following, *trip.carried])
    # The converter takes a loop for a counted one if it sees that it is entered.
    (unseen,) = site.primitive("same_bits", [(TensorProto.BOOL, [])], *[goes_on(site, zero, enters)] * 2)
    node = site.new_node(WHILE, len(types), [unseen, zero, *firsts], {"body": graph, "domain": OURS})
    return _with_results(site, node, types)[1:]


def loop(site: Site, count: Count | None, firsts: Sequence[str], body: Body, enters: str | None = None) -> list[Value]:
    """What it has carried, and then what it has stacked. It runs `body` until the carried shapes are found to stay."""
    types: list[tuple[int, Shape]] = [(site.element(value), site.sizes(value)) for value in firsts]
    while True:
        inner, (number, *carried) = _enter(site, types)
        trip = body(inner, number, carried)
        kept = [(element, _common(shape, inner.sizes(new))) for (element, shape), new in zip(types, trip.carried)]
        if kept == types:
            break
        types = kept
    flags = ((site, enters), (inner, trip.goes_on))
    is_counted = count is not None and all(flag is None or own.constant(flag) for own, flag in flags)
    length = count if count is not None and is_counted else 0
    shapes = [[_as_count(site, size) for size in inner.sizes(row)] for row in trip.rows]
    stacks = [site.zeros(inner.element(row), length, *shape) for row, shape in zip(trip.rows, shapes)]
    types += [(site.element(s), site.sizes(s) if is_counted else [None, *site.sizes(s)[1:]]) for s in stacks]

    def stacking(inner: Site, number: Value, carried: list[Value]) -> Trip:
        trip = body(inner, number, carried[: len(firsts)])
        lasts = [*trip.carried]
        for stack, row in zip(carried[len(firsts) :], (inner.unsqueeze(row, 0) for row in trip.rows)):
            if is_counted:
                lasts += inner.primitive("put_run", [(inner.element(stack), inner.sizes(stack))], stack, row, number, 0)
            else:
                lasts.append(inner("Concat", stack, row, axis=0))
        return Trip(lasts, (), trip.goes_on)

    if is_counted:
        return _counted(site, length, [*firsts, *stacks], types, stacking)
    return _open_ended(site, ENDLESS if count is None else count, enters, [*firsts, *stacks], types, stacking)


def _as_declared(site: Site, row: str, declared: onnx.ValueInfoProto) -> str:
    """If inference cannot tell its shape, and the file does. The call fails if it has another number of elements."""
    facts, sizes = site.scope.facts, [size.dim_value for size in declared.type.tensor_type.shape.dim]
    is_open = (found := facts.shape(row)) is None or any(size in facts.origins.maps[0] for size in found)
    return site.reshape(row, *sizes) if is_open and sizes and all(sizes) else row


def repeat(site: Site) -> Sequence[str]:
    count, enters, *firsts = site.inputs(max(len(site.node.input), 2))

    def body(inner: Site, number: Value, carried: list[Value]) -> Trip:
        goes_on, *results = inline_graph(inner, site.attribute("body"), [number, inner.value(np.True_), *carried])
        rows = map(
            partial(_as_declared, inner), results[len(firsts) :], site.attribute("body").output[1 + len(firsts) :]
        )
        return Trip(results[: len(firsts)], [*rows], goes_on if enters else None)

    return loop(site, site("Max", site.reshape(count), 0) if count else None, firsts, body, enters or None)


def reversed_along(site: Site, value: str, axis: int) -> Value:
    count = site.dim(value, axis)
    return site("Gather", value, (count - 1) - site.numbers(count), axis=axis)


def scan(site: Site) -> Sequence[str]:
    operands, scanned = site.inputs(len(site.node.input)), site.attribute("num_scan_inputs")
    firsts, sequences = operands[:-scanned], operands[-scanned:]
    stacked = len(site.node.output) - len(firsts)
    axes, directions = (site.attribute(f"scan_input_{name}", [0] * scanned) for name in ("axes", "directions"))
    count = site.dim(sequences[0], axes[0])
    for sequence, axis in zip(sequences[1:], axes[1:]):
        site.check(
            site("Equal", site.value(site.dim(sequence, axis)), site.value(count)), "its inputs differ in length"
        )

    def body(inner: Site, number: Value, carried: list[Value]) -> Trip:
        positions = [inner.value(count) - 1 - number if backwards else number for backwards in directions]
        rows = [inner("Gather", sequence, at, axis=axis) for sequence, at, axis in zip(sequences, positions, axes)]
        results = inline_graph(inner, site.attribute("body"), [*carried, *rows])
        return Trip(results[: len(firsts)], results[len(firsts) :])

    results = loop(site, count, firsts, body)
    settings = (site.attribute(f"scan_output_{name}", [0] * stacked) for name in ("axes", "directions"))
    for position, (axis, backwards) in enumerate(zip(*settings), len(firsts)):
        stack = reversed_along(site, results[position], 0) if backwards else results[position]
        order = [*range(1, site.rank(stack))]
        order.insert(axis % site.rank(stack), 0)
        results[position] = site("Transpose", stack, perm=order) if order[0] else stack
    return results


def cumulative_product(site: Site) -> str:
    x, given = site.inputs(2)
    if (known := site.constant(given)) is None:
        raise Refusal("its axis must be a constant")
    axis = known.item() % site.rank(x)
    order = [axis, *(d for d in range(site.rank(x)) if d != axis)]
    factors = site("Transpose", reversed_along(site, x, axis) if site.attribute("reverse") else x, perm=order)

    def body(inner: Site, number: Value, carried: list[Value]) -> Trip:
        product = carried[0] * inner("Gather", factors, number)
        return Trip([product], [carried[0] if site.attribute("exclusive") else product])

    _, products = loop(site, site.dim(x, axis), [site.zeros(site.element(x), *site.dims(factors)[1:]) + 1], body)
    products = site("Transpose", products, perm=np.argsort(order).tolist())
    return reversed_along(site, products, axis) if site.attribute("reverse") else products
