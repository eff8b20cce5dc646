"""The named pipelines."""

from dataclasses import dataclass, fields, replace
from typing import Literal

from ..base.units import Bytes
from ..passes._base import ForMachine, Pass, option, register_pass
from ..passes.debug.explain_donations import ExplainDonations
from ..passes.entry.donate_arguments import DonateArguments
from ..passes.entry.io_in_arena import IoInArena
from ..passes.entry.lower_tosa import LowerTosa
from ..passes.heap.hoist_allocs import HoistAllocs
from ..passes.heap.normalize_frees import NormalizeFrees
from ..passes.heap.place_frees import PlaceFrees
from ..passes.heap.spill_allocas import SpillAllocas
from ..passes.layout.lay_out_weights import LayOutWeights
from ..passes.layout.narrow_factors import NarrowFactors
from ..passes.layout.pack_weights import PackWeights
from ..passes.layout.put_channels_last import PutChannelsLast
from ..passes.layout.transpose_factors import TransposeFactors
from ..passes.layout.widen_once import WidenOnce
from ..passes.loops.recompute_elements import RecomputeElements
from ..passes.loops.shrink_buffers import ShrinkBuffers
from ..passes.loops.sink_updates import SinkUpdates
from ..passes.loops.size_reallocs import SizeReallocs
from ..passes.lower.emit_kernels import EmitKernels
from ..passes.lower.emit_loops import EmitLoops
from ..passes.lower.legalize_math import LegalizeMath
from ..passes.lower.legalize_stack import LegalizeStack
from ..passes.lower.legalize_views import LegalizeViews
from ..passes.lower.lower_vectors import LowerVectors
from ..passes.lower.widen_sub_byte import WidenSubByte
from ..passes.memref.assign_layouts import AssignLayouts
from ..passes.memref.back_up_donations import BackUpDonations
from ..passes.memref.buffer_reuse import BufferReuse
from ..passes.memref.eliminate_copies import EliminateCopies
from ..passes.memref.in_place import InPlace
from ..passes.memref.legalize_layouts import LegalizeLayouts
from ..passes.memref.lift_results import LiftResults
from ..passes.memref.rematerialize import Rematerialize
from ..passes.memref.remove_dead_writes import RemoveDeadWrites
from ..passes.memref.remove_unreachable import RemoveUnreachable
from ..passes.memref.reorder import Reorder
from ..passes.memref.split_buffers import SplitBuffers
from ..passes.plan.lower_plan import LowerPlan
from ..passes.plan.page_weights import PageWeights
from ..passes.plan.plan_memory import Placing, PlanMemory
from ..passes.plan.read_weights import ReadWeights
from ..passes.plan.verify_plan import VerifyPlan
from ..passes.tensor.bufferize import Bufferize
from ..passes.tensor.check_before_updates import CheckBeforeUpdates
from ..passes.tensor.fuse_elementwise import FuseElementwise
from ..passes.tensor.fuse_sums import FuseSums
from ..passes.tensor.inline_calls import InlineCalls
from ..passes.tensor.resolve_sizes import ResolveSizes
from ..passes.tensor.roll_layers import RollLayers
from ..passes.tensor.simplify import Simplify
from ..passes.tensor.split_phases import SplitPhases
from ..planning.machine import VectorBits
from .budget import LEAST, FitMemory, split_peak
from .manager import Pipeline, Steps
from .raising import Raise, RestoreLoops

ON_LOOPS = SpillAllocas(arrays=True), SizeReallocs(), RecomputeElements(), ShrinkBuffers()
ON_TENSORS = (
    RemoveUnreachable(),
    InlineCalls(),
    ResolveSizes(),
    SplitPhases(),
    FuseSums(),
    FuseElementwise(),
    SinkUpdates(),
    CheckBeforeUpdates(),
    Reorder(memrefs=False),
)
_LAYOUTS = PutChannelsLast, TransposeFactors, LayOutWeights, PackWeights, WidenOnce


def on_memrefs(aligned: bool = True, keep_peak: bool = False) -> list[Pass]:
    return [
        Bufferize(frees=False, aligned=aligned),
        ReadWeights(),
        LiftResults(keep_peak),
        NormalizeFrees(),
        SplitBuffers(),
        Rematerialize(),
        RemoveDeadWrites(),
        AssignLayouts(),
        EliminateCopies(),
        InPlace(),
        Reorder(),
        BackUpDonations(),
    ]


@register_pass("bufplan-plan")
@dataclass(frozen=True)
class Plan(Pipeline, Placing, ForMachine):
    """Tensors or memrefs to a checked plan: `bufplan-optimize` without its last step, `lower-plan`."""

    memory_limit: Bytes | None = option(None, "spend as little computation as possible to fit the arena in this size")
    split: bool = option(True, "split and recompute at the peak")
    roll: bool = option(True, "compile a repeated layer once, in a loop; never for a microcontroller")
    raise_loops: bool = option(True, "turn loops and linalg ops on memrefs into ops on tensors, and shrink buffers")
    keep_linalg: bool = option(False, "leave raised loops as linalg ops, also if the program had none")
    verify: bool = option(True, "check the plan")
    donate: str | None = option(None, "overwrite the marked arguments, or those at these positions, as in `2,3`")
    share_arena: bool = option(False, "the limit is for each public function, since they take turns in one arena")
    io_in_arena: bool = option(False, "arguments and results lie in the arena; `lower-plan` then needs `arena=arg`")
    page_weights: bool = option(False, "read the weights into the arena where they are used")
    heap: bool = option(True, "use no arena where it would lie idle beside buffers that must stay on the heap")

    def expand(self) -> Steps:
        return self._around(None)

    def smallest(self) -> Steps:
        """The passes to the least that a memory limit can ask for."""
        return replace(self, memory_limit=None, heap=False)._around(LEAST)

    def _around(self, target: Bytes | None) -> Steps:
        """`target` is for `split-peak`."""
        steps: list[Steps] = [LowerTosa()]
        if self.donate not in (None, "false"):
            steps.append(DonateArguments("" if self.donate == "true" else self.donate or ""))
        if self.io_in_arena:
            steps.append(IoInArena())
        if self.page_weights:
            steps.append(PageWeights())
        heap = self.heap and self.memory_limit is None
        if self.raise_loops:
            aim, unlimited = target if self.memory_limit is None else LEAST, replace(self, memory_limit=None)
            quick = replace(unlimited, split=False)._to_the_plan(None, heap)
            has_one_thread = self.keep_linalg and self.workers == 1
            steps += [ON_LOOPS, Raise(unlimited._to_the_plan(aim, heap), quick, heap, parallel=has_one_thread)]
        steps += [self._to_the_plan(target, heap), VerifyPlan() if self.verify else ()]
        return [steps, RestoreLoops(self.keep_linalg) if self.raise_loops else ()]

    def _to_the_plan(self, target: Bytes | None, heap: bool) -> Steps:
        machine, shared = (self.vector_bits, self.core), {own.name: getattr(self, own.name) for own in fields(Placing)}
        plan = PlanMemory(**shared, borrow_results=True, heap=heap)
        rewrites = on_memrefs(aligned=self.alignment >= 64, keep_peak=heap and not self.io_in_arena)
        steps: list[Steps] = [NarrowFactors(*machine), ON_TENSORS, [layout(*machine) for layout in _LAYOUTS]]
        if self.roll and not self.machine.is_microcontroller:
            steps.append(RollLayers())
        steps.append(ReadWeights(*machine, memrefs=False))
        if self.memory_limit is not None:
            steps.append(FitMemory(*machine, self.memory_limit, [rewrites, plan], self.split, self.share_arena))
        elif self.split:
            steps.append(split_peak(self, target))
        return [steps, rewrites, ExplainDonations(), plan]


@register_pass("bufplan-optimize")
@dataclass(frozen=True)
class Optimize(Plan):
    """Tensors or memrefs to planned memref IR in upstream dialects only."""

    arena: Literal["heap", "arg", "global"] | None = option(None, "where the arena comes from, as for `lower-plan`")

    def expand(self) -> Steps:
        return [super().expand(), LowerPlan(self.arena or "heap")]


@register_pass("bufplan-reuse")
@dataclass(frozen=True)
class Reuse(Pipeline, ForMachine):
    """Tensors or memrefs to ordinary allocs and frees, merged by `buffer-reuse`. There is no arena."""

    split: bool = option(True, "split and recompute at the peak")

    memory_limit: Bytes | None = option(None, "spend as little computation as possible to keep the peak within this")
    alignment: int = option(0, "the least alignment of the temporaries, in bytes; by default 64 for those of tensors")
    raise_loops: bool = option(True, "turn loops and linalg ops on memrefs into ops on tensors, and shrink buffers")
    keep_linalg: bool = option(False, "leave raised loops as linalg ops, also if the program had none")

    def expand(self) -> Steps:
        machine, is_limited = (self.vector_bits, self.core), self.memory_limit is not None
        ahead = ON_TENSORS, ReadWeights(*machine, memrefs=False)
        rewrites = on_memrefs(aligned=not 0 < self.alignment < 64, keep_peak=True)
        behind: Steps = [rewrites, BufferReuse(keep_peak=True), HoistAllocs(self.alignment), PlaceFrees()]
        split: Steps = split_peak(self, LEAST if is_limited else None) if self.split else ()
        raising: Steps = [ON_LOOPS, Raise([ahead, split, behind], [ahead, behind], versions=not is_limited)]
        if self.memory_limit is not None:
            split = FitMemory(*machine, self.memory_limit, behind, self.split, on_heap=True)
        steps: Steps = [LowerTosa(), raising if self.raise_loops else (), ahead, split, behind]
        return [steps, RestoreLoops(self.keep_linalg), LowerPlan()]


@register_pass("bufplan-to-llvm")
@dataclass(frozen=True)
class ToLLVM(Pipeline, ForMachine):
    """Memref IR to the LLVM dialect."""

    vector_bits: VectorBits = option(256, "the width of a vector register")
    kernels: bool = option(True, "use vector kernels where they apply, and not only scalar loops")
    strict_fp: bool = option(False, "round as the scalar loops would")
    pointer_width: int = option(64, "bits in a pointer and an index on the target")

    def to_parallel_loops(self, threads: int = 1) -> Steps:
        kernels = EmitKernels(self.vector_bits, self.core, self.strict_fp, threads) if self.kernels else ()
        loops = EmitLoops(trust_parallel=False), LegalizeViews(), "convert-linalg-to-loops"
        return ["convert-bufferization-to-memref,expand-realloc", LegalizeLayouts(), kernels, loops]

    def to_loops(self) -> Steps:
        vectors = "lower-vector-mask,lower-vector-multi-reduction,convert-vector-to-scf"
        return ["scf-forall-to-for", vectors, "lower-affine", Simplify(), LegalizeStack(), WidenSubByte()]

    def to_llvm(self, memref_options: str = "") -> Steps:
        width = f"index-bitwidth={self.pointer_width}"
        return [
            "memref-expand,expand-strided-metadata,lower-affine,convert-complex-to-standard",
            LegalizeMath(),
            "convert-scf-to-cf",
            LowerVectors(self.pointer_width),
            "convert-math-to-llvm,convert-math-to-libm,convert-vector-to-llvm,convert-complex-to-llvm",
            # Memrefs go before constants, or each `memref.dim` takes more stack on every trip through its loop.
            f"finalize-memref-to-llvm{{{width} {memref_options}}}",
            [f"convert-{dialect}-to-llvm{{{width}}}" for dialect in ("arith", "index", "func", "cf", "ub")],
            "reconcile-unrealized-casts",
        ]

    def expand(self) -> Steps:
        return [self.to_parallel_loops(), self.to_loops(), self.to_llvm()]
