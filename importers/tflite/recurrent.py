"""The LSTM and the SVDF, which the converter lacks, rounded as in tflite-micro. Each also gives its new state."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...base.errors import BufplanError
from ...dialect.builder import Builder, Index
from ...dialect.constants import array_of, constant_tensor
from ...dialect.handles import Type, Value
from ..primitives.tensors import add_product, compute, rows_of, with_rows
from ..primitives.updates import shift_in
from .activations import HIGH, LOW, logistic_table, squashed
from .flatbuffer import Code, FileTensor, Operator
from .scalars import Scalar, activation_range, elementwise, like

_GATE_SCALE, _SQUASHED_SCALE = 2.0**-12, 2.0**-15
_INPUT_GATE, _FORGET_GATE, _CELL_GATE, _OUTPUT_GATE = range(4)
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES, _HIDDEN, _CELL = 1, 5, 12, 18, 19  # Among an LSTM's operands.
_PLAIN_LSTM = {*range(9), *range(_BIASES, _BIASES + 4), _HIDDEN, _CELL}
_LSTM_TYPES = {
    ("float32",) * 4,
    ("int8", "int8", "int32", "int16"),
    ("int16", "int8", "int64", "int16"),
}
"""Those of the input, the weights, the biases and the cell."""
_SVDF_TYPES = {("float32",) * 4, ("int8",) * 4, ("int8", "int8", "int16", "int16")}
"""Those of the input, the two weights and the state."""
_ACTIVATION, _CELL_CLIP, _IS_TIME_MAJOR, _TANH = 0, 1, 3, 4


class _Operand(NamedTuple):
    value: Value
    file: FileTensor


def _operands(op: Operator, values: tuple[Value, ...]) -> dict[int, _Operand]:
    """By position."""
    given = [(position, tensor) for position, tensor in enumerate(op.slots) if tensor]
    return {position: _Operand(value, tensor) for (position, tensor), value in zip(given, values)}


def _whole(b: Builder, operand: _Operand) -> Value:
    """The converter keeps only 32 bits of a quantized constant."""
    is_cut = operand.file.dtype == "int64" and operand.file.data
    return constant_tensor(b, operand.file.numbers()) if is_cut else operand.value


def _require(holds: object, what: str, reason: str) -> None:
    if not holds:
        raise BufplanError(f"cannot lower this {what}: {reason}")


def _reshaped(b: Builder, x: Value, *shape: int) -> Value:
    if x.type.shape == [*shape]:
        return x
    flat = b.collapse_shape(x, [x.type.rank])
    return b.expand_shape(flat, [len(shape)], b.ir.RankedTensorType.get(shape, x.type.element_type), [])


def _sums(b: Builder, notation: str, x: _Operand, weights: Value, bias: Value | None, element: Type) -> Value:
    """For each row of `x` and of the weights. Where those are constants, the zero point of `x` goes into the bias."""
    zero_point, shape = x.file.zero_point, [x.value.type.shape[0], weights.type.shape[0]]
    numbers, offsets = array_of(weights), np.zeros(shape[1], np.int64) if bias is None else array_of(bias)
    if zero_point and numbers is not None and offsets is not None:
        folded = offsets - zero_point * numbers.reshape(shape[1], -1).sum(1, np.int64)
        bias, zero_point = constant_tensor(b, folded.astype(f"i{element.width // 8}")), 0

    def add(inside: Builder, *elements: Value) -> Value:
        term, weight, total = (Scalar(inside, own) for own in elements)
        term, weight = (own if own.is_float else own.to(element.width) for own in (term, weight))
        return (total + (term - zero_point if zero_point else term) * weight).value

    type_ = b.ir.RankedTensorType.get(shape, element)
    start = b.filled(shape, b.zero(element)) if bias is None else elementwise(b, [bias], type_, lambda own: own)
    return compute(b, notation, [x.value, weights], start, add)


def _saturated(sums: Scalar, factor: float, like: FileTensor) -> Scalar:
    limits = np.iinfo(like.dtype)
    return (sums.scaled(factor) + like.zero_point).clamp(limits.min, limits.max)


class _FloatCell:
    """The arithmetic of an LSTM's step."""

    def __init__(self, b: Builder, operands: dict[int, _Operand], clip: float) -> None:
        self._operands, self._clip = operands, clip

    def gate(self, b: Builder, number: int, x: _Operand, hidden: _Operand) -> Value:
        """Ahead of its activation."""
        first, second, bias = (
            self._operands[start + number].value for start in (_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES)
        )
        sums = _sums(b, "bk,nk->bn", x, first, bias, bias.type.element_type)
        return compute(b, "bk,nk->bn", [hidden.value, second], sums, add_product)

    @staticmethod
    def _logistic(x: Scalar) -> Scalar:
        return Scalar(x.b, x.of(1.0)).apply("arith.divf", x.apply("arith.negf").apply("math.exp") + 1.0)

    def kept(self, gate: Scalar, cell: Scalar) -> Scalar:
        return self._logistic(gate) * cell

    def added(self, gate: Scalar, candidate: Scalar, kept: Scalar) -> Scalar:
        cell = kept + self._logistic(gate) * candidate.apply("math.tanh")
        return cell.clamp(-self._clip, self._clip) if self._clip > 0 else cell

    def shown(self, gate: Scalar, cell: Scalar) -> Scalar:
        return self._logistic(gate) * cell.apply("math.tanh")


class _IntegerCell:
    """A gate has 12 bits of fraction, and 15 behind its activation. The cell's scale is a power of two."""

    def __init__(self, b: Builder, operands: dict[int, _Operand], clip: float) -> None:
        self._operands, self._table, self._cell = operands, logistic_table(b), operands[_CELL].file
        self._clip = int(min(clip / self._cell.scale, HIGH)) if clip > 0 else None

    def gate(self, b: Builder, number: int, x: _Operand, hidden: _Operand) -> Value:
        bias = _whole(b, self._operands[_BIASES + number])

        def part(given: _Operand, weights: _Operand, start: Value | None) -> tuple[Value, Callable[[Scalar], Scalar]]:
            factor = float(np.float32(given.file.scale * weights.file.scale)) / _GATE_SCALE
            sums = _sums(b, "bk,nk->bn", given, weights.value, start, bias.type.element_type)
            return sums, lambda total: total.scaled(factor).clamp(LOW, HIGH)

        sums, narrow = part(x, self._operands[_INPUT_WEIGHTS + number], bias)
        first = elementwise(b, [sums], like(sums, b.integer(16)), narrow)
        sums, narrow = part(hidden, self._operands[_RECURRENT_WEIGHTS + number], None)
        return elementwise(
            b, [sums, first], first.type, lambda total, own: (narrow(total) + own.to(32)).clamp(LOW, HIGH)
        )

    def _squashed(self, x: Scalar, is_tanh: bool = False, scale: float = _GATE_SCALE) -> Scalar:
        power = round(math.log2(scale / _GATE_SCALE))
        return squashed(self._table, x, 3 << max(power, 0), max(-power, 0), is_tanh)

    def kept(self, gate: Scalar, cell: Scalar) -> Scalar:
        return (self._squashed(gate) * cell.to(32)).scaled(_SQUASHED_SCALE).clamp(LOW, HIGH)

    def added(self, gate: Scalar, candidate: Scalar, kept: Scalar) -> Scalar:
        product = self._squashed(gate) * self._squashed(candidate, is_tanh=True)
        cell = (product.scaled(_SQUASHED_SCALE**2 / self._cell.scale).clamp(LOW, HIGH) + kept.to(32)).clamp(LOW, HIGH)
        return cell if self._clip is None else cell.clamp(-self._clip, self._clip)

    def shown(self, gate: Scalar, cell: Scalar) -> Scalar:
        hidden, product = (
            self._operands[_HIDDEN].file,
            self._squashed(gate) * self._squashed(cell, True, self._cell.scale),
        )
        return _saturated(product, _SQUASHED_SCALE**2 / hidden.scale, hidden)


def _check_lstm(op: Operator, operands: dict[int, _Operand]) -> None:
    """tflite-micro has no others."""
    what = Code(op.code).name
    _require({*operands} == _PLAIN_LSTM, what, "it has a peephole, a projection, a normalization or coupled gates")
    _require(op.option(_ACTIVATION) == _TANH, what, "its activation is not tanh")
    x, files = operands[0].file, {position: operand.file for position, operand in operands.items()}
    types = tuple(files[position].dtype for position in (0, _INPUT_WEIGHTS, _BIASES, _CELL))
    _require(types in _LSTM_TYPES and files[_HIDDEN].dtype == x.dtype, what, f"its types are {', '.join(types)}")
    _require(len(op.results) == 3 and len(x.shape) == 3, what, "it needs an input of rank 3, and two variables")
    batch, width = x.shape[op.option(_IS_TIME_MAJOR)], math.prod(files[_BIASES].shape)
    wanted = {_INPUT_WEIGHTS: [width, x.shape[2]], _RECURRENT_WEIGHTS: [width, width], _BIASES: [width]}
    fit = all(files[start + gate].shape == shape for start, shape in wanted.items() for gate in range(4))
    states = {math.prod(files[position].shape) for position in (_HIDDEN, _CELL)}
    _require(
        fit and states == {batch * width} and op.results[0].shape == [*x.shape[:2], width], what, "its shapes differ"
    )
    factors = (files[position] for position in (*range(9), _HIDDEN, _CELL))
    _require(x.dtype == "float32" or all(own.quantization for own in factors), what, "an operand has no one scale")


def lstm(b: Builder, op: Operator, type_: Type, *values: Value) -> list[Value]:
    """The forget gate comes first, so that no more than two gates are live at once."""
    _check_lstm(op, operands := _operands(op, values))
    (sequence, given), time = operands[0], 1 - op.option(_IS_TIME_MAJOR)
    batch, steps, width = given.shape[1 - time], given.shape[time], type_.shape[2]
    arithmetic = (_FloatCell if given.dtype == "float32" else _IntegerCell)(b, operands, op.option(_CELL_CLIP, "<f4"))

    def step(b: Builder, number: Index, carried: list[Value]) -> list[Value]:
        outputs, hidden, cell = carried
        x = _Operand(_reshaped(b, rows_of(b, sequence, time, number, 1), batch, given.shape[2]), given)
        gate = partial(arithmetic.gate, b, x=x, hidden=_Operand(hidden, operands[_HIDDEN].file))
        cell = elementwise(b, [gate(_FORGET_GATE), cell], cell.type, arithmetic.kept)
        cell = elementwise(b, [gate(_INPUT_GATE), gate(_CELL_GATE), cell], cell.type, arithmetic.added)
        hidden = elementwise(b, [gate(_OUTPUT_GATE), cell], hidden.type, arithmetic.shown)
        row = _reshaped(b, hidden, *(1 if d == time else size for d, size in enumerate(type_.shape)))
        return [row if steps == 1 else with_rows(b, outputs, time, number, row), hidden, cell]

    states = [operands[position].value for position in (_HIDDEN, _CELL)]
    firsts = [b.empty(type_.shape, type_.element_type), *(_reshaped(b, state, batch, width) for state in states)]
    outputs, *lasts = step(b, 0, firsts) if steps == 1 else b.loop(0, steps, 1, step, firsts)
    return [outputs, *(_reshaped(b, last, *state.type.shape) for last, state in zip(lasts, states))]


def _check_svdf(op: Operator, operands: dict[int, _Operand], rank: int) -> None:
    _require({*operands} | {3} == {*range(5)} and len(op.results) == 2, "SVDF", "it needs two weights and a variable")
    files = x, features, times, state = [operands[position].file for position in (0, 1, 2, 4)]
    types, result = tuple(own.dtype for own in files), op.results[0]
    _require(types in _SVDF_TYPES and result.dtype == x.dtype, "SVDF", f"its types are {', '.join(types)}")
    _require(all(len(own.shape) == 2 for own in (x, features, times, result)), "SVDF", "an operand is no matrix")
    (batch, width), (filters, length), units = x.shape, times.shape, result.shape[1]
    fit = features.shape == [filters, width] and math.prod(state.shape) == batch * filters * length
    has_bias = 3 not in operands or operands[3].file.shape == [units]
    _require(fit and has_bias and (result.shape[0], units * rank) == (batch, filters), "SVDF", "its shapes differ")
    _require(
        x.dtype == "float32" or all(own.quantization for own in (*files, result)), "SVDF", "an operand has no one scale"
    )


def svdf(b: Builder, op: Operator, type_: Type, *values: Value) -> list[Value]:
    """Each filter keeps its last results, and weighs those. On integers, tflite-micro applies no activation."""
    operands, rank = _operands(op, values), op.option(0, "<i4")
    _check_svdf(op, operands, rank)
    x, features, times, state = (operands[position] for position in (0, 1, 2, 4))
    (batch, units), (filters, length), is_float = type_.shape, times.file.shape, x.file.dtype == "float32"
    element = type_.element_type if is_float else b.integer(32)
    news = _sums(b, "bk,nk->bn", x, features.value, None, element)
    if not is_float:
        factor, narrow = x.file.scale * features.file.scale / state.file.scale, state.value.type.element_type
        news = elementwise(b, [news], like(news, narrow), lambda total: _saturated(total, factor, state.file))
    kept = shift_in(b, _reshaped(b, state.value, batch, filters, length), _reshaped(b, news, batch, filters, 1), 2)
    terms = _Operand(_reshaped(b, kept, batch, units, rank * length), state.file)
    bias = operands[3].value if 3 in operands else None
    sums = _sums(b, "bnk,nk->bn", terms, _reshaped(b, times.value, units, rank * length), bias, element)

    def finish(total: Scalar) -> Scalar:
        if is_float:
            return total.clamp(*activation_range(op.option(1)))
        return _saturated(total, state.file.scale * times.file.scale / op.results[0].scale, op.results[0])

    return [elementwise(b, [sums], type_, finish), _reshaped(b, kept, *state.value.type.shape)]
