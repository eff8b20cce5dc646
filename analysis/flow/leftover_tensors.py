"""The ops that are still on tensors. No plan counts their memory."""

from ...base.errors import BufplanError
from ...dialect.bindings import collect
from ...dialect.handles import Operation
from ...dialect.types import is_tensor

_BOUNDARY = ("bufferization.to_tensor", "bufferization.to_buffer")


def leftover_tensor_ops(root: Operation) -> list[Operation]:
    """The first op of each name."""
    first: dict[str, Operation] = {}
    for op in collect(root, lambda name: name not in _BOUNDARY and not name.startswith(("memref.", "llvm."))):
        if op.name not in first and any(is_tensor(value.type) for value in (*op.operands, *op.results)):
            first[op.name] = op
    return list(first.values())


def describe_leftover(op: Operation) -> str:
    return f"nothing bufferizes '{op.name}', so the memory of its tensors can be neither planned nor counted"


def refuse_leftover_tensors(root: Operation) -> None:
    for op in leftover_tensor_ops(root):
        raise BufplanError(describe_leftover(op), op.location)
