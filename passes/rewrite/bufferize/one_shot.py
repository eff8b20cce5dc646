"""Runs upstream's one-shot bufferization, on a form of the program that it is right about.

    scf.yield %constant

becomes first

    %copy = bufferization.alloc_tensor() copy(%constant)
    scf.yield %copy
"""

from collections.abc import Callable
from functools import reduce

from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function, Program
from ....dialect.bindings import body_of, collect, constant_of, listed, reassociation
from ....dialect.builder import SLICE_LISTS, Builder, replace_op, slice_lists
from ....dialect.handles import Operation
from ....dialect.plan import KEEP
from ....dialect.structured import Forms, Structured, input_count
from ....dialect.traits import traits_of
from ....dialect.types import is_tensor
from ..._base import run_upstream
from .dense_casts import copying_where_not_dense
from .long_chains import pass_a_copy, shorten_chains

_OPTIONS = (
    "bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map "
    "allow-return-allocs-from-loops allow-unknown-ops"
)


def forward_materializations(function: Function) -> None:
    """Where no tensor stands for a buffer, to materialize in a tensor is only a hint, and may name an argument."""
    ops = [op.handle for op in function.snapshot.named("bufferization.materialize_in_destination")]
    if ops and not function.snapshot.named("bufferization.to_tensor"):
        for op in ops:
            if len(op.results):
                replace_op(op, [Builder.before(op).cast_tensor(op.operands[0], op.result.type)])
        function.changed()


def _protect_partial_writes(op: Operation, forms: Forms) -> None:
    """Upstream copies an init only if the body reads it, and takes the size of a result from the op's loops."""
    structured = Structured.of(op, forms=forms)
    for position, result in enumerate(op.results, input_count(op)):
        if structured is None or not structured.spans(position):
            Builder.at_start(op).op(KEEP, [body_of(op).arguments[position]])
        if not result.type.has_static_shape and (structured is None or not structured.covers(position)):
            opaque = Builder.after(op).value("tensor.cast", [result])
            result.replace_all_uses_except(opaque, opaque.owner.operation)


def _drop_all_unit_dims(op: Operation) -> None:
    """Upstream guesses from the strides which dimensions a slice drops, unless it drops all those of size one."""
    inserts = bool(traits_of(op.name).sliced)
    part = op.operands[0] if inserts else op.result
    type_, rank = part.type, len(op.attributes["static_sizes"])
    if type_.rank == rank or 1 not in type_.shape:
        return
    kept = [d for d, size in enumerate(type_.shape) if size != 1]
    counts = [stop - start for start, stop in zip([0, *kept[1:]], [*kept[1:], type_.rank])] if kept else []
    if inserts:
        user = op if len(op.results) or op.parent is None else op.parent  # Only insertions may stand in that.
        op.operands[0] = Builder.before(user).collapse_shape(part, counts)
    else:
        b = Builder.after(op)
        _, sizes = b.static_and_dynamic(slice_lists(op)[1])
        part.set_type(b.ir.RankedTensorType.get([type_.shape[d] for d in kept], type_.element_type))
        whole = b.expand_shape(part, counts, type_, sizes)
        part.replace_all_uses_except(whole, whole.owner.operation)


def _fail_if_negative(pad: Operation) -> bool:
    """Upstream makes an invalid subview of a constant negative amount, though that branch may never be taken."""
    negative = [i for i, amount in enumerate(listed(pad.operands)) if i and (constant_of(amount) or 0) < 0]
    for position in negative:
        b = Builder.before(pad)
        b.check(b.constant(0, b.integer(1)), "'tensor.pad' gets a negative amount of padding")
        pad.operands[position] = b.constant(0)
    return bool(negative)


def _replace_if_empty(collapse: Operation) -> bool:
    """Upstream gives a group with a zero and a dynamic size the static size zero, and then refuses that."""
    source, groups = collapse.operands[0], reassociation(collapse)
    shapes = ([source.type.shape[d] for d in group] for group in groups)
    if not any(0 in shape and min(shape) < 0 for shape in shapes):
        return False
    b, type_ = Builder.before(collapse), collapse.result.type
    sizes = [reduce(b.mul, (b.dim(source, d) for d in group)) for group in groups]
    replace_op(collapse, [b.cast_tensor(b.empty(sizes, type_.element_type), type_)])
    return True


_REPAIRS = {"tensor.pad": _fail_if_negative, "tensor.collapse_shape": _replace_if_empty}
"""Each tells whether it has changed the op."""


def _sharing(function: Function, op: Op, position: int) -> list[ValueId] | None:
    """The values whose buffer a result may get. None if we cannot tell."""
    if op.traits.fresh or op.name == "func.call":
        return []
    if op.traits.view:
        return op.operands[:1]
    if (destination := op.destination(position)) is not None:
        return [destination]
    if op.semantics.regions == "repeat":
        return [op.initial_value(position)]
    if op.semantics.regions == "while":
        return [value for value in op.operands[position : position + 1] if function.snapshot.is_tensor[value]]
    return [region[0].ops[-1].operands[position] for region in op.regions] if op.traits.chooses else None


def _origins(function: Function, value: ValueId, through: Callable[[Op], object]) -> tuple[set[ValueId], set[ValueId]]:
    """The values whose buffer `value` may get `through` some ops, and those of them where the chain ends."""
    reached, older, pending = {value}, set(), [value]
    while pending:
        op = function.snapshot.defining_op(value := pending.pop())
        sources = _sharing(function, op, op.results.index(value)) if op and through(op) else None
        if sources is None:
            older.add(value)
        else:
            pending += set(sources) - reached
            reached.update(sources)
    return reached, older


def _may_be_an_argument(function: Function, value: ValueId) -> bool:
    """Whether views and branches alone lead from an argument to `value`. A write would have made a copy."""
    _, older = _origins(function, value, lambda op: op.traits.view or op.traits.chooses)
    return not all(map(function.snapshot.defining_op, older))


def _separate_results(function: Function, end: Op) -> None:
    """Upstream aborts on some calls that return an argument. A result must be a buffer of its own in any case."""
    for position, value in enumerate(end.operands):
        is_ranked_tensor = function.snapshot.is_tensor[value] and function.snapshot.shape(value) is not None
        if is_ranked_tensor and _may_be_an_argument(function, value):
            pass_a_copy(end, position, end)


def _separate_yields(function: Function, loop: Op) -> None:
    """Upstream lets a loop write into what its body yields, though that be a constant or yielded twice."""
    block = loop.regions[-1][0]
    end = block.ops[-1]
    taken: set[ValueId] = set()
    carried = block.arguments if loop.name == "scf.while" else block.arguments[1:]
    for position, value in enumerate(end.operands):
        if function.snapshot.is_tensor[value]:
            reached, older = _origins(function, value, loop.encloses)
            if older.issubset(carried[position : position + 1]) and reached.isdisjoint(taken):
                taken |= reached
            else:
                pass_a_copy(end, position, end)


def _separate_insertions(function: Function, loop: Op) -> None:
    """Upstream runs the insertions of an `scf.forall` in turn, though one may overwrite the source of the next."""
    body = loop.regions[0][0]
    insertions = [op for op in body.ops[-1].regions[0][0].ops if op.traits.sliced]
    if len(insertions) > 1:
        for op in insertions:
            reached, older = _origins(function, op.operands[0], loop.encloses)
            makers = filter(None, map(function.snapshot.defining_op, reached))
            parts = [maker for maker in makers if maker.traits.sliced is not None]
            updates_its_part = len(parts) == 1 and _is_same_part(parts[0], op) and older == {op.operands[1]}
            if older and not updates_its_part:
                pass_a_copy(op, 0, body.ops[-1])


def _is_same_part(extraction: Op, insertion: Op) -> bool:
    if extraction.name != "tensor.extract_slice" or extraction.operands != insertion.operands[1:]:
        return False
    return all(extraction.handle.attributes[name] == insertion.handle.attributes[name] for name in SLICE_LISTS)


_SEPARATIONS = {"scf.for": _separate_yields, "scf.while": _separate_yields, "scf.forall": _separate_insertions}


def _separate_edges(branch: Operation) -> None:
    """Upstream updates only the first edge from a branch to a block, so each further one gets a block of its own."""
    seen = []
    for position, target in enumerate(branch.successors):
        types = [argument.type for argument in target.arguments]
        if target in seen and any(map(is_tensor, types)):
            between = target.create_before(*types, arg_locs=[branch.location] * len(types))
            Builder.before(branch).inside(between).jump(target, list(between.arguments))
            branch.successors[position] = between
        seen.append(target)


def _needs_care(name: str) -> bool:
    traits = traits_of(name)
    return not traits.fixed_body if traits.structured else name.startswith("tensor.") and traits.sliced is not None


def one_shot_bufferize(program: Program, aligned: bool) -> None:
    root = program.root
    for op in collect(root, "cf.cond_br", "cf.switch"):
        _separate_edges(op)
        program.changed()
    if program.holds(*_REPAIRS):
        for op in collect(root, *_REPAIRS):
            if _REPAIRS[op.name](op):
                program.changed()
    for function in program.functions:
        forward_materializations(function)
        shorten_chains(function)
        for loop in function.snapshot.named(*_SEPARATIONS):
            _SEPARATIONS[loop.name](function, loop)
        if program.callers(function, direct=True):
            for end in function.snapshot.named("func.return"):
                _separate_results(function, end)
    forms: Forms = {}
    for op in collect(root, _needs_care):
        if traits_of(op.name).structured:
            _protect_partial_writes(op, forms)
        else:
            _drop_all_unit_dims(op)
    with copying_where_not_dense(program, aligned):
        run_upstream(program, f"one-shot-bufferize{{{_OPTIONS} {'' if aligned else 'buffer-alignment=0'}}}")
        for keep in collect(root, KEEP):
            keep.erase()
        program.changed()
