"""`RNN`, `GRU` and `LSTM`, as a loop over the steps. The converter passes over most of their options in silence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from onnx import TensorProto

from ..rewriting import Refusal, Site, Value
from .control import Trip, loop, reversed_along

_Activation = Callable[[Value], Value]
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_SETTINGS = {
    **{name: {} for name in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")},
    **{"LeakyRelu": {"alpha": 0.01}, "ThresholdedRelu": {"alpha": 1.0}, "Elu": {"alpha": 1.0}},
    **{"HardSigmoid": {"alpha": 0.2, "beta": 0.5}, "Affine": {"alpha": 1.0, "beta": 0.0}},
    **{"ScaledTanh": {"alpha": 1.0, "beta": 1.0}},
}
"""Each activation, with the defaults of those that it takes."""


def _activate(name: str, settings: dict[str, float], x: Value) -> Value:
    if name == "Affine":
        return x * settings["alpha"] + settings["beta"]
    if name == "ScaledTanh":
        return x.site("Tanh", x * settings["beta"]) * settings["alpha"]
    return x.site(name, x, **settings)


def _activations(site: Site, directions: int) -> Iterator[_Activation]:
    """Those that take an alpha or a beta use up the lists in order."""
    given = {name: iter(site.attribute(f"activation_{name}", ())) for name in ("alpha", "beta")}
    spelled = {name.lower(): name for name in _SETTINGS}
    for name in site.attribute("activations") or _DEFAULTS[site.node.op_type] * directions:
        if (op := spelled.get(name.lower())) is None:
            raise Refusal(f"it has the activation '{name}'")
        yield partial(_activate, op, {key: next(given[key], default) for key, default in _SETTINGS[op].items()})


@dataclass(frozen=True)
class _Cell:
    """Of one direction. A step gets the product of its input and the weights, with their bias, and the old states."""

    site: Site
    width: int
    weights: Value
    """Those of the hidden state, transposed."""
    bias: Value | None
    peepholes: Value | None
    activations: Sequence[_Activation]

    def _gate(self, number: int, x: Value) -> Value:
        limit = self.site.attribute("clip")
        return self.activations[number](x if limit is None else x.site("Clip", x, -limit, limit))

    def _parts(self, inner: Site, x: str, count: int) -> list[Value]:
        return [inner.part(x, -1, i * self.width, (i + 1) * self.width) for i in range(count)]

    def _recurrence(self, hidden: Value, first: int = 0, stop: int | None = None) -> Value:
        """For all gates, or a range of them."""
        inner = hidden.site

        def of_gates(x: Value) -> Value:
            return x if stop is None else inner.part(x, -1, first * self.width, stop * self.width)

        product = inner("MatMul", hidden, of_gates(self.weights))
        return product if self.bias is None else product + of_gates(self.bias)

    def rnn(self, x: Value, hidden: Value) -> list[Value]:
        return [self._gate(0, x + self._recurrence(hidden))]

    def gru(self, x: Value, hidden: Value) -> list[Value]:
        inner, is_linear = x.site, self.site.attribute("linear_before_reset")
        update, reset, new = self._parts(inner, x, 3)
        own = self._parts(inner, self._recurrence(hidden, 0, None if is_linear else 2), 2 + bool(is_linear))
        update, reset = self._gate(0, update + own[0]), self._gate(0, reset + own[1])
        new = self._gate(1, new + (reset * own[2] if is_linear else self._recurrence(reset * hidden, 2, 3)))
        return [(1 - update) * new + update * hidden]

    def lstm(self, x: Value, hidden: Value, cell: Value) -> list[Value]:
        inner = x.site
        enters, leaves, stays, new = self._parts(inner, x + self._recurrence(hidden), 4)
        peepholes = self._parts(inner, self.peepholes, 3) if self.peepholes else None

        def gate(x: Value, number: int, cell: Value) -> Value:
            return self._gate(0, x + cell * peepholes[number] if peepholes else x)

        enters = gate(enters, 0, cell)
        stays = 1 - enters if self.site.attribute("input_forget") else gate(stays, 2, cell)
        cell = stays * cell + enters * self._gate(1, new)
        return [gate(leaves, 1, cell) * self.activations[2](cell), cell]


def _one_way(cell: _Cell, products: Value, firsts: list[Value], lengths: Value, backwards: bool) -> list[Value]:
    """The last states, and then all hidden ones. A step past a sequence's length gives zeros, and changes no state."""
    site = cell.site
    count = site.dim(products, 0)

    def body(inner: Site, number: Value, olds: list[Value]) -> Trip:
        at = inner.value(count) - 1 - number if backwards else number
        news = getattr(cell, site.node.op_type.lower())(inner("Gather", products, at), *olds)
        if not lengths:
            return Trip(news, news[:1])
        counts = at < inner.unsqueeze(inner.cast(lengths, TensorProto.INT64), 1)
        return Trip([inner("Where", counts, *pair) for pair in zip(news, olds)], [inner("Where", counts, news[0], 0)])

    *lasts, steps = loop(site, count, firsts, body)
    if lengths:
        lasts = [site("Where", site.unsqueeze(lengths > 0, 1), last, 0) for last in lasts]
    return [*lasts, reversed_along(site, steps, 0) if backwards else steps]


def recurrent(site: Site) -> list[str]:
    x, weights, own_weights, biases, lengths, hidden, cell, peepholes = site.inputs(8)
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[
        site.attribute("direction", "forward")
    ]
    is_batch_first, width, gates = site.attribute("layout"), site.static(own_weights, 2), site.static(own_weights, 1)
    activations, count = [*_activations(site, len(ways))], len(_DEFAULTS[site.node.op_type])
    x, found = site("Transpose", x, perm=[1, 0, 2]) if is_batch_first else x, []
    batch = site.dim(x, 1)  # The lengths and the first states have it too, which their own sizes may not tell.
    lengths = lengths and site.reshape(lengths, batch)
    for way, backwards in enumerate(ways):
        products, bias = site("MatMul", x, site("Transpose", site.item(weights, way))), None
        if biases:
            products += site.part(site.item(biases, way), 0, 0, gates)
            bias = site.part(site.item(biases, way), 0, gates, 2 * gates)
        transposed, holes = (
            site("Transpose", site.item(own_weights, way)),
            site.item(peepholes, way) if peepholes else None,
        )
        zeros = site.zeros(site.element(x), batch, width)
        states = [hidden, cell] if site.node.op_type == "LSTM" else [hidden]
        firsts = [site.item(state, way, int(bool(is_batch_first))) if state else zeros for state in states]
        firsts = [site.reshape(first, batch, width) for first in firsts]
        own = _Cell(site, width, transposed, bias, holes, activations[way * count :])
        found.append(_one_way(own, products, firsts, lengths, backwards))

    def joined(parts: Sequence[Value], axis: int) -> Value:
        return site("Concat", *(site.unsqueeze(part, axis) for part in parts), axis=axis)

    *lasts, steps = zip(*found)
    all_steps = site("Transpose", joined(steps, 1), perm=[2, 0, 1, 3]) if is_batch_first else joined(steps, 1)
    return [all_steps, *(joined(parts, int(bool(is_batch_first))) for parts in lasts)]
