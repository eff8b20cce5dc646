"""All that we read of a graph or of an exported program, as plain data for the cache's key.

What is not on a list here is `Unkeyable`: a custom op may mean something else tomorrow under the same name.
"""

from operator import attrgetter

import torch
from torch._ops import HigherOrderOperator, OpOverload

from ...base.mappings import MappedFiles
from ...base.sources import digest_of
from .calls import as_array

_OWN_OPS = ("aten", "prims", "higher_order", "bufplan")
_OWN_MODULES = ("_operator", "operator", "math", "builtins", "torch")
_SPELLED_OUT = (
    bool,
    int,
    float,
    complex,
    str,
    type(None),
    torch.dtype,
    torch.device,
    torch.layout,
    torch.memory_format,
)
_META = ("val", "stack_trace", "unbacked_bindings")


class Unkeyable(Exception):
    pass


class _Reader:
    def __init__(self) -> None:
        self._mapped: MappedFiles | None = None

    def contents(self, tensor: object) -> object:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:  # type: ignore[attr-defined]
            raise Unkeyable
        self._mapped = self._mapped or MappedFiles()
        try:
            array = as_array(tensor)  # type: ignore[arg-type]
        except (TypeError, RuntimeError):
            raise Unkeyable from None
        pieces = (piece.data for piece in self._mapped.weight_of(array).pieces())
        return array.dtype.name, array.shape, digest_of(pieces)

    def _symbolic(self, number: torch.SymInt | torch.SymFloat | torch.SymBool) -> object:
        """With what is known of its symbols, and the value that it had."""
        node = number.node
        symbols = sorted(node.expr.free_symbols, key=str)
        return str(node.expr), repr(node.hint), [str(node.shape_env.var_to_range.get(symbol)) for symbol in symbols]

    def value(self, value: object) -> object:
        if isinstance(value, _SPELLED_OUT):
            return repr(value)
        if isinstance(value, torch.fx.Node):
            return {"node": value.name}
        if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            return self._symbolic(value)
        if isinstance(value, torch._subclasses.FakeTensor):
            return {
                "tensor": self.value([value.dtype, value.device, value.shape, value.stride(), value.storage_offset()])
            }
        if isinstance(value, list | tuple):
            return [*map(self.value, value)]
        if isinstance(value, dict):
            return {"items": [[str(key), self.value(item)] for key, item in value.items()]}
        if isinstance(value, slice):
            return {"slice": self.value([value.start, value.stop, value.step])}
        if isinstance(value, torch.fx.GraphModule):
            return self.graph(value.graph)
        if type(value).__module__.startswith("torch.fx.experimental.") or isinstance(value, type):
            return repr(value)  # The path to a size that data decides, or the class of a layer.
        return self.contents(value)

    def _target(self, node: torch.fx.Node) -> object:
        target = node.target
        if node.op == "get_attr":
            return self.value(attrgetter(str(target))(node.graph.owning_module))
        if isinstance(target, OpOverload | HigherOrderOperator):
            if target.namespace in _OWN_OPS:
                return f"{target.namespace}.{target}"
        elif node.op in ("placeholder", "output"):
            return str(target)
        elif getattr(target, "__module__", None) in _OWN_MODULES:
            return f"{target.__module__}.{target.__name__}"  # type: ignore[union-attr]
        raise Unkeyable

    def graph(self, graph: torch.fx.Graph) -> object:
        def row(node: torch.fx.Node) -> object:
            meta = [node.meta.get(key) for key in _META] if node.op != "get_attr" else []
            layers = [*(node.meta.get("nn_module_stack") or {}).values()]  # Its keys may be addresses.
            return node.op, node.name, self._target(node), self.value([node.args, dict(node.kwargs), meta, layers])

        return [str(torch.get_default_dtype()), *map(row, graph.nodes)]


def graph_identity(graph: torch.fx.Graph) -> object:
    return _Reader().graph(graph)


def program_identity(program: torch.export.ExportedProgram) -> object:
    reader, state = _Reader(), program.state_dict | program.constants
    calls = program.graph_signature, program.call_spec, program.module_call_graph[0].signature
    guards = program.range_constraints, getattr(program, "_guards_code", ())
    return reader.graph(program.graph), repr((calls, guards)), {name: reader.contents(state[name]) for name in state}
