"""Keeps upstream's analysis of tensors linear in time.

    %t17 = tensor.insert %x into %t16[%i]

becomes, at every few updates of a long chain,

    %copy = bufferization.alloc_tensor() copy(%t16)
    %t17 = tensor.insert %x into %copy[%i]

For each use of a tensor it goes through all uses of all the tensors that share its buffer. So no tensor may have very
many readers, and no run of updates in place may be very long.
"""

from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function
from ....dialect.builder import Builder
from ....dialect.handles import Value

_MANY = 64  # Readers of one tensor, or updates in a row. Up to this, a program is left as it is.
_FEW = 16  # Beyond it, so many stay together.


def pass_a_copy(user: Op, position: int, before: Op) -> None:
    tensor = user.handle.operands[position]
    copy = Builder.before(before.handle).op("bufferization.alloc_tensor", [tensor], [tensor.type], segments=[0, 1, 0])
    user.handle.operands[position] = copy.result


def _updates(function: Function) -> dict[ValueId, tuple[Op, ValueId]]:
    """For each tensor that may get the buffer of an operand, its op and that operand, in program order."""
    snapshot, found = function.snapshot, {}
    for op in snapshot.ops:
        for i, result in enumerate(op.results):
            is_ranked = snapshot.is_tensor[result] and snapshot.shape(result) is not None
            if is_ranked and (source := op.initial_value(i) if op.name == "scf.for" else op.destination(i)) is not None:
                found[result] = op, source
    return found


def _cut_runs(function: Function, updates: dict[ValueId, tuple[Op, ValueId]]) -> bool:
    """Every few updates go on with a copy. Its source dies there, so `eliminate-copies` removes it again."""
    behind: dict[ValueId, int] = {}
    ahead: dict[ValueId, int] = {}
    for result, (_, source) in updates.items():
        behind[result] = behind.get(source, 0) + 1
    for result, (_, source) in reversed(updates.items()):
        ahead[source] = max(ahead.get(source, 0), ahead.get(result, 0) + 1)
    cuts = [updates[v] for v, count in behind.items() if count + ahead.get(v, 0) > _MANY and not count % _FEW]
    for op, source in cuts:
        first, *others = (i for i in range(len(op.handle.operands)) if op.operands[i] == source)
        pass_a_copy(op, first, op)
        for position in others:
            op.handle.operands[position] = op.handle.operands[first]
    return bool(cuts)


def _is_dense(function: Function, tensor: ValueId, updates: dict[ValueId, tuple[Op, ValueId]]) -> bool:
    """Whether its buffer will have the identity layout."""
    while tensor in updates:
        tensor = updates[tensor][1]
    maker = function.snapshot.definer[tensor]
    if not isinstance(maker, Op):
        return maker is function.snapshot.blocks[0]
    return maker.traits.fresh or maker.name in ("arith.constant", "func.call")


def _readers(function: Function, tensor: ValueId) -> list[Op]:
    """The users that only read it. A view does so if the tensor is never written: it is then copied first."""
    snapshot, maker = function.snapshot, function.snapshot.defining_op(tensor)
    is_constant = maker.name == "arith.constant" if maker else tensor not in points_to_of(function).donated

    def only_reads(op: Op) -> bool:
        if structured := function.structured.get(op):
            return tensor not in op.operands[structured.inputs :]
        return op.name == "tensor.extract" or bool(op.traits.view and is_constant)

    home = snapshot.block_of(tensor)
    tops = ((op, op.ancestor_in(home)) for op in snapshot.users[tensor] if only_reads(op))
    return [op for op, top in tops if top and (top is op or top.traits.open_regions)]


def _read_only_buffer(b: Builder, tensor: Value) -> Value:
    type_ = b.ir.MemRefType.get(tensor.type.shape, tensor.type.element_type)
    return b.value("bufferization.to_buffer", [tensor], type_, read_only=b.ir.UnitAttr.get())


def _spread_readers(function: Function, tensor: ValueId) -> bool:
    """Every few readers get a tensor of their own for its buffer. One more read after them keeps the contents."""
    if len(readers := _readers(function, tensor)) <= _MANY:
        return False
    value = function.snapshot.values[tensor]
    b = Builder.after_value(value, readers[0].location)
    buffer = _read_only_buffer(b, value)
    for start in range(0, len(readers), _FEW):
        twin = b.value("bufferization.to_tensor", [buffer], value.type, restrict=b.ir.UnitAttr.get())
        for reader in readers[start : start + _FEW]:
            Builder.remap(reader.handle, {value: twin})
    last = readers[-1].ancestor_in(function.snapshot.block_of(tensor)) or readers[-1]
    _read_only_buffer(Builder.after(last.handle), value)
    return True


def _has_users_buffers(function: Function) -> bool:
    """Where a tensor stands for one, a destination may be the buffer in which the user expects the result."""
    makers = (
        function.snapshot.defining_op(op.operands[0]) for op in function.snapshot.named("bufferization.to_tensor")
    )
    return any(maker is None or maker.name != "bufferization.to_buffer" for maker in makers)


def shorten_chains(function: Function) -> None:
    snapshot, updates = function.snapshot, _updates(function)
    ranked = (ValueId(v) for v, users in enumerate(snapshot.users) if len(users) > _MANY and snapshot.is_tensor[v])
    shared = [v for v in ranked if _is_dense(function, v, updates) and snapshot.shape(v) is not None]
    is_spread = [_spread_readers(function, v) for v in shared if snapshot.types[v].encoding is None]
    is_cut = not _has_users_buffers(function) and _cut_runs(function, updates)
    if is_cut or any(is_spread):
        function.changed()
