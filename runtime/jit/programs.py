"""What the steps of the JIT hand to each other, and the model that comes of it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...base.sources import InputFile
from ...base.units import round_up
from ...base.weights import Chunks
from ..cache.entries import Made
from ..host.cpu import Cpu
from ..host.model import PART_ALIGNMENT, CompiledModel, Description, FilePart, MachineCode
from ..llvm.images import Images

Generated = Callable[[], tuple[Cpu, MachineCode]]
"""It may wait for another process."""


class HostProgram(NamedTuple):
    text: str
    """LLVM IR."""
    exported: list[str]
    description: Description
    images: Images
    beside: Sequence[InputFile] = ()

    def with_code(self, generated: Generated) -> Made:
        """Its file starts with the paged weights, so that their offsets are those in the file."""
        images, parts, end = self.images, [], self.images.paged.size
        for symbol, image in images.by_symbol.items():
            start = round_up(end, PART_ALIGNMENT)
            parts.append(FilePart(symbol, start, image.size, image.alignment, image is images.variables))
            end = start + image.size

        def payload() -> Chunks:
            yield from images.paged.chunks()
            written = images.paged.size
            for part, image in zip(parts, images.by_symbol.values()):
                yield bytes(part.start - written)
                yield from image.chunks()
                written = part.start + part.size

        return Made(lambda: CompiledModel(self.description, *generated(), parts).as_facts(), end, payload, self.beside)
