"""The op of the user's that a node has come from, and its place."""

import re
from pathlib import Path

import torch
from torch.fx import Node

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def frame_of(node: Node) -> tuple[str, int] | None:
    """The innermost one outside PyTorch itself."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
    outside = [frame for frame in frames if not Path(frame[0]).is_relative_to(Path(torch.__file__).parent)]
    return (outside or frames)[-1] if frames else None


def place_of_node(node: Node) -> str | None:
    """As an error gives it."""
    return f"{frame[0]}:{frame[1]}:0" if (frame := frame_of(node)) else None


def layer_of(node: Node) -> str:
    layer, *_ = [("",), *(node.meta.get("nn_module_stack") or {}).values()][-1]
    return str(layer or node.name)


def op_of(node: Node) -> str:
    """The one that was exported, or else the one that PyTorch has decomposed. It is without its overload."""
    exported = [source.target for source in node.meta.get("from_node") or () if source.target.count(".") == 2]
    target = (*exported, node.meta.get("original_aten") or node.target)[0]
    is_op = isinstance(target, str | torch._ops.OpOverload)
    return ".".join(str(target).split(".")[:2]) if is_op else getattr(target, "__name__", str(target))
