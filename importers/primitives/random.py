"""Random numbers, as a hash of a key and of a position. So a tile or a backward pass can draw them again.

The hash is that of SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's thirteenth mixer. It is not for secrets.
"""

from ...dialect.builder import Builder, Index
from ...dialect.handles import Value
from .tensors import as_index, element, generate, setting

_STEP = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
_BITS = 64


def _word(b: Builder, number: int) -> Value:
    return b.constant(number - (number >> _BITS - 1 << _BITS), b.integer(_BITS))


def _drawn(b: Builder, key: Value, position: Value) -> Value:
    bits = b.binary("addi", key, b.binary("muli", b.binary("addi", position, _word(b, 1)), _word(b, _STEP)))
    for shift, factor in _ROUNDS:
        bits = b.binary("muli", b.binary("xori", bits, b.binary("shrui", bits, _word(b, shift))), _word(b, factor))
    return bits


def draw_key(b: Builder, generator: Value, stream: Value) -> list[Value]:
    """The key of one op in one call. `generator` holds the seed, and the count of calls."""
    key = _word(b, 0)
    for position in (element(b, generator, [0]), element(b, generator, [1]), _word(b, setting(stream))):
        key = _drawn(b, key, position)
    return [b.value("tensor.from_elements", [key], b.ir.RankedTensorType.get([], key.type))]


def uniform(b: Builder, key: Value, digits: Value, *shape: Value) -> list[Value]:
    """Integers of so many binary digits."""
    sizes, seed = [as_index(b, size) for size in shape], element(b, key)

    def draw(b: Builder, indices: list[Value]) -> Value:
        position: Index = b.constant(0, seed.type)
        for index, size in zip(indices, sizes):
            scaled = b.binary("muli", position, b.cast_index(b.materialize(size), seed.type))
            position = b.binary("addi", scaled, b.cast_index(index, seed.type))
        return b.binary("shrui", _drawn(b, seed, b.materialize(position)), _word(b, _BITS - setting(digits)))

    return [generate(b, sizes, seed.type, draw)]
