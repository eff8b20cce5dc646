"""What a plan is made for."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...dialect.handles import Operation
from ...pipelines.arguments import Key
from ...runtime.llvm.threads import Threads

if TYPE_CHECKING:
    from ...runtime.llvm.footprint import Footprint
    from ...runtime.llvm.target import Target


@dataclass(frozen=True)
class Device:
    target: Target
    threads: Threads
    is_for_an_object: bool
    """Whether it is `bufplan-compile` that would make the plan, and not `bufplan-run`."""

    @property
    def command(self) -> str:
        return "bufplan-compile" if self.is_for_an_object else "bufplan-run"

    def footprint(self, planned: Operation, entries: Sequence[str]) -> Footprint:
        """Of the object that `bufplan-compile` makes of a plan."""
        from ...runtime.aot.compiler import compile_plan

        root = planned.clone(False).operation
        return compile_plan(root, "net", entries, self.target, False, False, self.threads, lambda _: None).footprint


def shape_option(flag: str, key: Key, shape: Sequence[int | None]) -> str:
    return shlex.join([flag, f"{key}={'x'.join('?' if size is None else str(size) for size in shape)}"])


def given_options(options: argparse.Namespace) -> Iterator[str]:
    """Those that change the plan, as one would type them."""
    for flag in ("io_in_arena", "page_weights", "no_split"):
        if getattr(options, flag):
            yield f"--{flag.replace('_', '-')}"
    for flag, shapes in (("--shape", options.shape), ("--max-shape", options.max_shape)):
        yield from (shape_option(flag, key, shape) for key, shape in shapes)
    for flag, values in (("--entry", options.entry), ("--stream", options.stream)):
        yield from (shlex.join([flag, value]) for value in values)
    if options.donate is not None:
        yield shlex.quote(f"--donate={options.donate}".removesuffix("="))
    defaults = {"features": None, "memory_limit": None, "effort": "default", "threads": 1, "pipeline": None}
    for flag, default in defaults.items():
        if (value := getattr(options, flag)) != default:
            yield shlex.quote(f"--{flag.replace('_', '-')}={value}")
