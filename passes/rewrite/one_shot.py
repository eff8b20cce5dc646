"""Runs upstream's one-shot bufferization, on a form of the program that it is right about."""

from ...analysis.program import Function, Program
from ...analysis.snapshot import Op
from ...dialect.bindings import Operation, body_of, collect, ir_of
from ...dialect.builder import SLICE_LISTS, Builder, replace_op, slice_lists
from ...dialect.plan import KEEP
from ...dialect.semantics import has_fixed_body
from ...dialect.structured import Structured, input_count
from ...dialect.types import is_tensor
from .._base import run_upstream

_ONE_SHOT = (
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map "
    "allow-return-allocs-from-loops allow-unknown-ops}"
)
_INSERTIONS = ("tensor.insert_slice", "tensor.parallel_insert_slice")
_BRANCHES = ("scf.if", "scf.index_switch", "vector.mask")
_MAKERS = (
    *(f"tensor.{name}" for name in ("empty", "pad", "concat", "generate", "from_elements", "splat")),
    *("bufferization.alloc_tensor", "func.call"),
)
"""Ops whose results always get buffers of their own."""
_SHARES_WITH = {
    **dict.fromkeys((f"tensor.{name}" for name in ("cast", "expand_shape", "collapse_shape", "reshape")), 0),
    **{"tensor.extract_slice": 0, "tensor.insert": 1, "tensor.insert_slice": 1, "vector.transfer_write": 1},
}
"""For views and updates, the operand whose buffer the result may get."""


def _forward_materializations(function: Function) -> None:
    """Where no tensor stands for a buffer, to materialize in a tensor is only a hint, and may name an argument."""
    ops = collect(function.handle, ("bufferization.to_tensor", "bufferization.materialize_in_destination").__contains__)
    if ops and not any(op.name == "bufferization.to_tensor" for op in ops):
        for op in ops:
            if len(op.results):
                replace_op(op, [Builder.before(op).cast_tensor(op.operands[0], op.result.type)])
        function.changed()


def _protect_partial_writes(op: Operation) -> None:
    """Upstream copies an init only if the body reads it, and takes the size of a result from the op's loops."""
    structured = Structured.of(op)
    for position, result in enumerate(op.results, input_count(op)):
        if structured is None or not structured.spans(position):
            Builder.at_start(op).op(KEEP, [body_of(op).arguments[position]])
        if not result.type.has_static_shape and (structured is None or not structured.covers(position)):
            opaque = Builder.after(op).value("tensor.cast", [result])
            result.replace_all_uses_except(opaque, opaque.owner.operation)


def _drop_all_unit_dims(op: Operation) -> None:
    """Upstream guesses from the strides which dimensions a slice drops, unless it drops all those of size one."""
    inserts = op.name in _INSERTIONS
    part = op.operands[0] if inserts else op.result
    type_, rank = part.type, len(op.attributes["static_sizes"])
    if type_.rank == rank or 1 not in type_.shape:
        return
    kept = [d for d, size in enumerate(type_.shape) if size != 1]
    counts = [stop - start for start, stop in zip([0, *kept[1:]], [*kept[1:], type_.rank])] if kept else []
    if inserts:
        user = op.parent if op.name == "tensor.parallel_insert_slice" else op
        op.operands[0] = Builder.before(user).collapse_shape(part, counts)
    else:
        b = Builder.after(op)
        _, sizes = b.static_and_dynamic(slice_lists(op)[1])
        part.set_type(b.ir.RankedTensorType.get([type_.shape[d] for d in kept], type_.element_type))
        whole = b.expand_shape(part, counts, type_, sizes)
        part.replace_all_uses_except(whole, whole.owner.operation)


def _sharing(function: Function, op: Op, position: int) -> list[int] | None:
    """The values whose buffer a result may get. None if we cannot tell."""
    if op.name in _MAKERS:
        return []
    if op.name in _SHARES_WITH:
        return [op.operands[_SHARES_WITH[op.name]]]
    if op.name.startswith("linalg."):
        return [op.operands[input_count(op.handle) + position]]
    if op.name in ("scf.for", "affine.for", "scf.forall"):
        return [op.operands[len(op.operands) - len(op.results) + position]]
    if op.name == "scf.while":
        return [value for value in op.operands[position : position + 1] if function.snapshot.is_tensor[value]]
    if op.name in _BRANCHES:
        return [region[0].ops[-1].operands[position] for region in op.regions]
    return None


def _origins(function: Function, value: int, loop: Op) -> tuple[set[int], set[int]]:
    """The values inside a loop whose buffer `value` may get, and those among them whose buffer is older."""
    reached, older, pending = {value}, set(), [value]
    while pending:
        op = function.snapshot.defining_op(value := pending.pop())
        inside = op is not None and loop.point < op.point <= loop.end
        sources = _sharing(function, op, op.results.index(value)) if op and inside else None
        if sources is None:
            older.add(value)
        else:
            pending += set(sources) - reached
            reached.update(sources)
    return reached, older


def _pass_a_copy(user: Op, position: int, before: Op) -> None:
    tensor = user.handle.operands[position]
    copy = Builder.before(before.handle).op("bufferization.alloc_tensor", [tensor], [tensor.type], segments=[0, 1, 0])
    user.handle.operands[position] = copy.result


def _may_be_an_argument(function: Function, value: int) -> bool:
    """Whether views and branches alone lead from an argument to `value`. Any write would have made a copy."""
    reached, pending = {value}, [value]
    while pending:
        op = function.snapshot.defining_op(value := pending.pop())
        if op is None:
            return True
        if op.name in _BRANCHES or _SHARES_WITH.get(op.name) == 0:
            sources = _sharing(function, op, op.results.index(value)) or []
            pending += set(sources) - reached
            reached.update(sources)
    return False


def _separate_results(function: Function, end: Op) -> None:
    """Upstream aborts on some calls that return an argument. A result must be a buffer of its own in any case."""
    for position, value in enumerate(end.operands):
        is_ranked_tensor = function.snapshot.is_tensor[value] and function.snapshot.shape(value) is not None
        if is_ranked_tensor and _may_be_an_argument(function, value):
            _pass_a_copy(end, position, end)


def _separate_yields(function: Function, loop: Op) -> None:
    """Upstream lets a loop write into what its body yields, though that be a constant or yielded twice."""
    block = loop.regions[-1][0]
    end = block.ops[-1]
    taken: set[int] = set()
    carried = block.arguments if loop.name == "scf.while" else block.arguments[1:]
    for position, value in enumerate(end.operands):
        if function.snapshot.is_tensor[value]:
            reached, older = _origins(function, value, loop)
            if older.issubset(carried[position : position + 1]) and reached.isdisjoint(taken):
                taken |= reached
            else:
                _pass_a_copy(end, position, end)


def _separate_insertions(function: Function, loop: Op) -> None:
    """Upstream runs the insertions of an `scf.forall` in turn, though one may overwrite the source of the next."""
    body = loop.regions[0][0]
    insertions = [op for op in body.ops[-1].regions[0][0].ops if op.name in _INSERTIONS]
    for op in insertions if len(insertions) > 1 else ():
        reached, older = _origins(function, op.operands[0], loop)
        parts = [part for part in map(function.snapshot.defining_op, reached) if part and part.name.endswith("_slice")]
        updates_its_part = len(parts) == 1 and _is_same_part(parts[0], op) and older == {op.operands[1]}
        if older and not updates_its_part:
            _pass_a_copy(op, 0, body.ops[-1])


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
            ir = ir_of(branch)
            jump = {"operands": list(between.arguments), "successors": [target], "loc": branch.location}
            ir.Operation.create("cf.br", **jump, ip=ir.InsertionPoint(between))
            branch.successors[position] = between
        seen.append(target)


def _has_free_body(name: str) -> bool:
    return name.startswith("linalg.") and not has_fixed_body(name)


def one_shot_bufferize(program: Program) -> None:
    root = program.root
    for op in collect(root, ("cf.cond_br", "cf.switch").__contains__):
        _separate_edges(op)
        program.changed()
    for function in program.functions:
        _forward_materializations(function)
        if collect(function.handle, _SEPARATIONS.__contains__):
            for op in function.snapshot.named(*_SEPARATIONS):
                _SEPARATIONS[op.name](function, op)
        if program.callers(function, direct=True):
            for end in function.snapshot.named("func.return"):
                _separate_results(function, end)
    for op in collect(root, ("tensor.extract_slice", *_INSERTIONS).__contains__):
        _drop_all_unit_dims(op)
    for op in collect(root, _has_free_body):
        _protect_partial_writes(op)
    run_upstream(root, _ONE_SHOT)
    for keep in collect(root, KEEP.__eq__):
        keep.erase()
    program.changed()
