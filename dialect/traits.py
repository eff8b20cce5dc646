"""The op table's other half: what kind of op each is. Passes ask this, and keep no lists of names."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, cast

LAST = -1
"""As a `destination`: the last operands, one for each result."""


@dataclass(frozen=True)
class Traits:
    """The defaults promise nothing. Users may declare the first six, which docs/other-flows.md defines."""

    view: Literal["whole", "part", "anywhere"] | None = None
    pure: bool = False
    cheap: bool = False
    any_layout: bool = False
    may_trap: bool = True
    open_regions: bool = False

    structured: bool = False  # A linalg op or a copy, which `Structured` may be able to read.
    fixed_body: bool = False  # Its name and types tell all that its body does.
    reads_only: bool = False  # It computes, and perhaps loads.
    asserts: bool = False  # Its one effect is that it may stop the program.
    measures: bool = False  # It looks at its operand, but at no element.
    fresh: bool = False  # Its result always has a buffer of its own.
    blank: bool = False  # It only sets aside a temporary that has no contents yet.
    chooses: bool = False  # It runs one of its blocks, whose yield gives the results.
    casts: bool = False  # Its result has the shape of its first operand.
    copies: bool = False  # It has no body, and copies its first operand to its second.
    reshapes: bool = False  # A whole view in the same order: a cast, or an op with a `reassociation`.
    on_threads: bool = False  # Other threads run its regions, and may hand each other data through any buffer.
    is_task: bool = False  # They go on after the op.
    destination: int | None = None  # The operand whose shape its result has, and whose buffer that may get.
    sliced: int | None = None  # The operand of which its offsets, sizes and strides pick a part.
    indexed: int | None = None  # The operand of which it accesses an element or a vector, at the indices that follow.
    masked: bool = False  # It leaves out the lanes that a mask switches off.
    first_size: int | None = None  # The operand at which its result's dynamic sizes begin.


_TRAITS: dict[str, Traits] = {}
"""By op name, or by dialect for the ops that have no entry."""
_NONE = Traits()


@cache
def traits_of(name: str) -> Traits:
    return _TRAITS.get(name) or _TRAITS.get(name.partition(".")[0], _NONE)


def give_traits(names: str, **traits: object) -> None:
    for name in names.split():
        _TRAITS[name] = replace(traits_of(name), **cast(dict, traits))
        traits_of.cache_clear()


give_traits("arith math complex", pure=True, may_trap=False)
give_traits("linalg memref.copy", structured=True, fixed_body=True, any_layout=True, may_trap=False, destination=LAST)
give_traits("tensor memref.load", reads_only=True)
give_traits("index linalg.index linalg.yield affine.apply", pure=True)
give_traits("bufplan.sum", pure=True, may_trap=False)
give_traits("linalg.generic linalg.map linalg.reduce linalg.elementwise linalg.contract", fixed_body=False)
give_traits("arith.divsi arith.divui arith.remsi arith.remui arith.ceildivsi arith.ceildivui", may_trap=True)
give_traits("arith.floordivsi math.ipowi linalg.div linalg.div_unsigned", may_trap=True)
give_traits("memref.alloc tensor.empty tensor.yield tensor.pad tensor.concat", may_trap=False)
give_traits("memref.copy bufferization.materialize_in_destination", copies=True)
give_traits("cf.assert", asserts=True)
give_traits("tensor.empty", cheap=True)
give_traits("memref.alloc tensor.empty", blank=True)
give_traits("memref.load memref.store memref.dim affine.load affine.store", any_layout=True)
give_traits("memref.dim memref.rank memref.prefetch tensor.dim", measures=True)

give_traits("memref.cast memref.expand_shape memref.collapse_shape", view="whole", reshapes=True, may_trap=False)
give_traits("tensor.expand_shape tensor.collapse_shape", view="whole", reshapes=True, may_trap=False)
give_traits("tensor.cast", view="whole", reshapes=True)
give_traits("tensor.reshape", view="whole")
give_traits("memref.transpose", view="whole", may_trap=False)
give_traits("memref.subview tensor.extract_slice", view="part", sliced=0, may_trap=False)
give_traits("memref.reinterpret_cast", view="anywhere", may_trap=False)
give_traits("memref.cast memref.memory_space_cast memref.assume_alignment tensor.cast", casts=True)
give_traits("bufferization.to_tensor bufferization.to_buffer", casts=True)

give_traits("tensor.insert_slice tensor.parallel_insert_slice", sliced=1, may_trap=False)
give_traits("tensor.insert tensor.insert_slice vector.transfer_write linalg.pack linalg.unpack", destination=1)
give_traits("tensor.extract memref.load affine.load affine.vector_load memref.generic_atomic_rmw", indexed=0)
give_traits("tensor.insert memref.store affine.store affine.vector_store memref.atomic_rmw", indexed=1)
give_traits("vector.load vector.transfer_read", indexed=0)
give_traits("vector.store vector.transfer_write", indexed=1)
give_traits("vector.maskedload vector.maskedstore vector.gather vector.scatter", indexed=0, masked=True)
give_traits("vector.expandload vector.compressstore", indexed=0, masked=True)
give_traits("scf.forall", destination=LAST)
give_traits("memref.alloc memref.alloca tensor.empty tensor.generate", fresh=True, first_size=0)
give_traits("bufferization.alloc_tensor", fresh=True, first_size=0)
give_traits("tensor.pad tensor.concat tensor.from_elements tensor.splat", fresh=True)
give_traits("bufplan.arena", first_size=0)
give_traits("bufplan.slot bufplan.share tensor.splat", first_size=1)
give_traits("memref.view", first_size=2)

TEAMS = "parallel teams distribute wsloop simd loop_nest sections section single master masked critical taskgroup"
"""The ops of `omp` whose regions a thread has left when it goes on."""
give_traits(" ".join(f"omp.{name}" for name in TEAMS.split()), on_threads=True)
give_traits("async.execute omp.task", on_threads=True, is_task=True)

give_traits("scf.if scf.index_switch vector.mask", chooses=True)
give_traits("func.func memref.alloca_scope affine.for affine.if affine.parallel", open_regions=True)
give_traits("scf.for scf.while scf.if scf.index_switch scf.execute_region scf.forall scf.parallel", open_regions=True)
