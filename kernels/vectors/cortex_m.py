"""Instructions of Cortex-M cores for quantized layers. A *dot* adds the products of two runs to one sum."""

from ...dialect.builder import Builder
from ...dialect.handles import Value
from ...planning.machine import Core
from .intrinsics import intrinsic
from .memory import VectorMemory, advance

_WORD = 4


class PairedDot:
    """With Arm's DSP extension: a word holds four bytes, and `smlad` takes two of them at a time, as halves."""

    def load(self, b: Builder, memory: VectorMemory, pointer: Value, count: int) -> list[Value]:
        """The even elements of four, and the odd ones; or for fewer, each by itself."""
        word = b.integer(32)
        if count < _WORD:
            places = (advance(b, pointer, i, memory.stored) for i in range(count))
            return [b.cast_index(b.value("llvm.load", [place], memory.stored), word) for place in places]
        if memory.stored.width == 16:
            first, second = (b.value("llvm.load", [advance(b, pointer, i, word)], word, alignment=2) for i in range(2))
            half, low, high = (b.constant(number, word) for number in (16, 0xFFFF, -0x10000))
            evens = b.binary("ori", b.binary("andi", first, low), b.binary("shli", second, half))
            return [evens, b.binary("ori", b.binary("andi", second, high), b.binary("shrui", first, half))]
        bytes_ = b.value("llvm.load", [pointer], word, alignment=1)
        turned = b.value("llvm.intr.fshr", [bytes_, bytes_, b.constant(8, word)])
        return [intrinsic(b, "arm.sxtb16", [value]) for value in (bytes_, turned)]

    def add(self, b: Builder, total: Value, left: list[Value], right: list[Value], count: int) -> Value:
        for x, y in zip(left, right):
            is_paired = count == _WORD
            total = (
                intrinsic(b, "arm.smlad", [x, y, total])
                if is_paired
                else b.binary("addi", total, b.binary("muli", x, y))
            )
        return total


class VectorDot:
    """A sum over the lanes of a product, which LLVM makes one `vmladava` on Helium."""

    def load(self, b: Builder, memory: VectorMemory, pointer: Value, count: int) -> list[Value]:
        """Spare lanes are zero."""
        lanes = max(1 << (count - 1).bit_length(), _WORD) if count > 1 else 1
        run = memory.load(b, pointer, 1, count, lanes)
        return [b.value("arith.extsi", [run], b.ir.VectorType.get([lanes], b.integer(32)))]

    def add(self, b: Builder, total: Value, left: list[Value], right: list[Value], count: int) -> Value:
        kind, products = b.ir.Attribute.parse("#vector.kind<add>"), b.binary("muli", left[0], right[0])
        return b.binary("addi", total, b.value("vector.reduction", [products], total.type, kind=kind))


def high_product(b: Builder, core: Core, left: Value, right: Value) -> Value | None:
    """The high half of a product of signed words. None where LLVM makes the best of that by itself."""
    if {str(left.type), str(right.type)} == {"vector<4xi32>"} and core == "helium":
        # LLVM finds this instruction only where it has merged no shift of the result into the product.
        return intrinsic(b, "arm.mve.vmulh", [left, right, b.constant(0, b.integer(32))])
    if {str(left.type), str(right.type)} == {"vector<1xi32>"} and core == "baseline":
        return _from_halves(b, left, right)
    return None


def _from_halves(b: Builder, left: Value, right: Value) -> Value:
    """Four short products take a third of the time of the library's product of 64 bits."""
    half, mask = b.constant(16, left.type), b.constant(0xFFFF, left.type)
    (left_high, left_low), (right_high, right_low) = (
        (b.binary("shrsi", word, half), b.binary("andi", word, mask)) for word in (left, right)
    )
    lowest = b.binary("shrui", b.binary("muli", left_low, right_low), half)
    first = b.binary("addi", b.binary("muli", left_high, right_low), lowest)
    second = b.binary("addi", b.binary("muli", left_low, right_high), b.binary("andi", first, mask))
    carries = b.binary("addi", b.binary("shrsi", first, half), b.binary("shrsi", second, half))
    return b.binary("addi", b.binary("muli", left_high, right_high), carries)


DOTS: dict[Core, PairedDot | VectorDot] = {"dsp": PairedDot(), "helium": VectorDot()}
