"""The named pipelines."""

from dataclasses import dataclass, replace
from typing import Literal

from ..analysis.liveness import BY_MEMORY_SPACE, Ordering
from ..dialect.units import Bytes
from ..passes._base import option, register_pass
from ..planning.schedule.limits import MOST_SLOWDOWN
from ..planning.schedule.machine import Core
from .budget import SLACK
from .manager import Pipeline

ON_TENSORS = (
    "remove-unreachable",
    "inline-calls",
    "resolve-sizes",
    "fuse-sums",
    "fuse-elementwise",
    "check-before-updates",
    "reorder{memrefs=false}",
)
ON_MEMREFS = (
    "bufferize{frees=false}",
    "lift-results",
    "normalize-frees",
    "split-buffers",
    "rematerialize",
    "remove-dead-writes",
    "assign-layouts",
    "eliminate-copies",
    "in-place",
    "reorder",
    "back-up-donations",
)


def _on_memrefs(aligned: bool, heap: bool) -> str:
    first = f"bufferize{{frees=false aligned={aligned}}}", f"lift-results{{keep-peak={heap}}}"
    return ",".join([*first, *ON_MEMREFS[len(first) :]])


@register_pass("bufplan-plan")
@dataclass(frozen=True)
class Plan(Pipeline):
    """Tensors or memrefs to a checked plan: `bufplan-optimize` without its last step, `lower-plan`."""

    memory_limit: Bytes | None = option(None, "spend as little computation as possible to fit the arena in this size")
    split: bool = option(True, "split and recompute at the peak")
    effort: Literal["low", "default", "high"] = option("default", "how long to search for a tight packing")
    alignment: int = option(64, "the least alignment of a slot, in bytes")
    pointer_width: int = option(64, "bits in a pointer and an index on the target")
    verify: bool = option(True, "check the plan")
    vector_bits: int = option(256, "the width of the target's vector registers")
    donate: str | None = option(None, "overwrite the marked arguments, or those at these positions, as in `2,3`")
    share_arena: bool = option(False, "the limit is for each public function, since they take turns in one arena")
    core: Core = option("application", "the kind of core: all but the first are microcontrollers")
    io_in_arena: bool = option(False, "arguments and results lie in the arena; `lower-plan` then needs `arena=arg`")
    heap: bool = option(True, "use no arena where it would lie idle beside buffers that must stay on the heap")
    workers: int = option(0, "share parallel loops among this many, each with its own scratch; 0 leaves it on the heap")
    ordering: Ordering = option("sequential", "under dependency order, independent ops may run at once")
    colorer: str = option(BY_MEMORY_SPACE, "a registered colorer: buffers of different colours share no bytes")

    def expand(self) -> str:
        return self._around(None)

    def _smallest(self) -> str:
        """The passes to the least that a memory limit can ask for."""
        return replace(self, memory_limit=None, heap=False)._around(f"slack={MOST_SLOWDOWN} target=1")

    def _around(self, aim: str | None) -> str:
        """`aim` holds options of `split-peak`."""
        settings = f"effort={self.effort} alignment={self.alignment} pointer-width={self.pointer_width}"
        settings += f" workers={self.workers} ordering={self.ordering} colorer={self.colorer}"
        heap = self.heap and self.memory_limit is None
        plan = f"plan-memory{{borrow-results heap={heap} {settings}}}"
        on_memrefs = _on_memrefs(self.alignment >= 64, heap and not self.io_in_arena)
        finish, limit = f"{on_memrefs},{plan}", f"limit={self.memory_limit} share-arena={self.share_arena}"
        machine = f"vector-bits={self.vector_bits} core={self.core}"
        if self.memory_limit is None:
            split = f"split-peak{{{aim or f'slack={SLACK}'} {machine}}}" if self.split else ""
        else:
            split = f"fit-memory{{{limit} split={self.split} {machine} then='{finish}'}}"
        positions = "" if self.donate == "true" else self.donate
        donate = "" if self.donate in (None, "false") else f"donate-arguments{{positions={positions}}}"
        rewrites = [
            "lower-tosa",
            donate,
            "io-in-arena" if self.io_in_arena else "",
            *ON_TENSORS,
            f"lay-out-weights{{{machine}}}",
            f"pack-weights{{{machine}}}",
            split,
            on_memrefs,
            "explain-donations",
        ]
        return ",".join([*rewrites, plan, "verify-plan" if self.verify else ""])


@register_pass("bufplan-optimize")
@dataclass(frozen=True)
class Optimize(Plan):
    """Tensors or memrefs to planned memref IR in upstream dialects only."""

    arena: Literal["heap", "arg", "global"] | None = option(None, "where the arena comes from, as for `lower-plan`")

    def expand(self) -> str:
        return f"{super().expand()},lower-plan{{{f'arena={self.arena}' if self.arena else ''}}}"


@register_pass("bufplan-reuse")
@dataclass(frozen=True)
class Reuse(Pipeline):
    """Tensors or memrefs to ordinary allocs and frees, merged by `buffer-reuse`. There is no arena."""

    split: bool = option(True, "split and recompute at the peak")
    vector_bits: int = option(256, "the width of the target's vector registers")

    def expand(self) -> str:
        split = f"split-peak{{slack={SLACK} vector-bits={self.vector_bits}}}" if self.split else ""
        on_memrefs, merge = _on_memrefs(aligned=True, heap=True), "buffer-reuse{keep-peak}"
        return ",".join(["lower-tosa", *ON_TENSORS, split, on_memrefs, merge, "place-frees", "lower-plan"])


@register_pass("bufplan-to-llvm")
@dataclass(frozen=True)
class ToLLVM(Pipeline):
    """Memref IR to the LLVM dialect."""

    kernels: bool = option(True, "use vector kernels where they apply, and not only scalar loops")
    vector_bits: int = option(256, "the width of a vector register")
    strict_fp: bool = option(False, "round as the scalar loops would")
    pointer_width: int = option(64, "bits in a pointer and an index on the target")
    core: Core = option("application", "the kind of core: all but the first are microcontrollers")

    def to_parallel_loops(self, threads: int = 1) -> str:
        settings = f"vector-bits={self.vector_bits} core={self.core} strict-fp={self.strict_fp} threads={threads}"
        kernels = f"emit-kernels{{{settings}}}," if self.kernels else ""
        loops = "emit-loops{trust-parallel=false},legalize-views,convert-linalg-to-loops"
        return f"convert-bufferization-to-memref,expand-realloc,legalize-layouts,{kernels}{loops}"

    def to_loops(self) -> str:
        vectors = "lower-vector-mask,lower-vector-multi-reduction,convert-vector-to-scf"
        return f"scf-forall-to-for,{vectors},lower-affine,simplify,legalize-stack,widen-sub-byte"

    def to_llvm(self, memref_options: str = "") -> str:
        width = f"index-bitwidth={self.pointer_width}"
        return (
            "memref-expand,expand-strided-metadata,lower-affine,convert-complex-to-standard,legalize-math,"
            f"convert-scf-to-cf,lower-vectors{{pointer-width={self.pointer_width}}},"
            "convert-math-to-llvm,convert-math-to-libm,convert-vector-to-llvm,convert-complex-to-llvm,"
            # Memrefs go before constants, or each `memref.dim` takes more stack on every trip through its loop.
            f"finalize-memref-to-llvm{{{width} {memref_options}}},"
            f"convert-arith-to-llvm{{{width}}},convert-index-to-llvm{{{width}}},convert-func-to-llvm{{{width}}},"
            f"convert-cf-to-llvm{{{width}}},convert-ub-to-llvm{{{width}}},reconcile-unrealized-casts"
        )

    def expand(self) -> str:
        return f"{self.to_parallel_loops()},{self.to_loops()},{self.to_llvm()}"
