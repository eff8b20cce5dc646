"""What a command makes, from the cache if that has it."""

import argparse
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from ..base.sources import InputFile
from ..base.weights import Chunks
from ..runtime.cache.entries import Made, Wanted, cached
from ..runtime.cache.keys import may_key_pipeline
from ..runtime.host.container import Container, blocks_of


class Output(NamedTuple):
    chunks: Callable[[], Chunks]
    size: int
    """About."""

    @classmethod
    def of(cls, data: bytes) -> "Output":
        return cls(lambda: [data], len(data))


class Outputs(NamedTuple):
    files: dict[str, Output]
    lines: Sequence[str] = ()
    """For standard output."""
    beside: Sequence[InputFile] = ()
    may_be_kept: bool = True


def wanted_by(
    command: str, file: InputFile, options: argparse.Namespace, unrelated: Collection[str], *more: object
) -> Callable[[], Wanted] | None:
    """Each option is part of the key, unless it is said to be `unrelated` to the result."""
    chosen = sorted((name, value) for name, value in vars(options).items() if name not in unrelated)
    if options.no_cache or not may_key_pipeline(getattr(options, "pipeline", None)):
        return None
    return lambda: Wanted([command, file.digest(), repr((chosen, more))], file.name)


def outputs_of(wanted: Callable[[], Wanted] | None, make: Callable[[], Outputs]) -> Outputs:
    made: list[Outputs] = []

    def as_one_file() -> Made:
        made.append(outputs := make())
        ends: dict[str, int] = {}

        def payload() -> Chunks:
            end = 0
            for name, output in outputs.files.items():
                for chunk in output.chunks():
                    end += len(chunk)
                    yield chunk
                ends[name] = end

        size = sum(output.size for output in outputs.files.values())
        return Made(lambda: {"ends": ends, "lines": outputs.lines}, size, payload, outputs.beside, outputs.may_be_kept)

    found = cached(wanted, as_one_file)
    if not isinstance(found, Container):
        return made[0]
    ends = found.facts["ends"]
    spans = zip(ends, [0, *ends.values()], ends.values())
    files = {name: Output(partial(blocks_of, found.file, start, end), end - start) for name, start, end in spans}
    return Outputs(files, found.facts["lines"])
