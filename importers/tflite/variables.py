"""Variables become state: the main graph takes each as one more input, and gives its new value as one more output.

    %h = VAR_HANDLE; %old = READ_VARIABLE %h; ...; ASSIGN_VARIABLE %h, %new

becomes

    inputs (..., %state); %old = READ_VARIABLE %state; ...; outputs (..., %new)

A *variable tensor* is one that an operator updates in place, as an LSTM does its cell. That operator gets more results.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...base.errors import BufplanError
from ...base.sources import InputFile
from ...base.weights import Weight
from .flatbuffer import Code, FileTensor, Graph, Model, Operator

_UPDATING = (Code.SVDF, Code.UNIDIRECTIONAL_SEQUENCE_LSTM)
_CONTAINER, _SHARED_NAME = 0, 1


class Variable(NamedTuple):
    name: str
    initial: Weight


@dataclass
class _Threaded:
    name: str
    first: FileTensor
    last: FileTensor


def weight_of(tensor: FileTensor, source: InputFile) -> Weight:
    return Weight.dense(source.part(tensor.data.start, len(tensor.data)), np.dtype(tensor.dtype).itemsize, tensor.shape)


def has_plain_data(tensor: FileTensor, source: InputFile) -> bool:
    """Whether it is a constant whose elements lie in the file one after the other."""
    size = np.dtype(tensor.dtype).itemsize * np.prod(tensor.shape, dtype=object) if tensor.dtype else 0
    return 0 < len(tensor.data) == size and tensor.data.stop <= source.size and not tensor.is_sparse


def _resources(graph: Graph) -> dict[FileTensor, str]:
    """The name of the variable that each handle stands for."""
    handles = (op for op in graph.operators if op.code == Code.VAR_HANDLE)
    parts = (
        (op, [op.options.text(field) if op.options else "" for field in (_CONTAINER, _SHARED_NAME)]) for op in handles
    )
    return {op.results[0]: "/".join(filter(None, names)) for op, names in parts}


def _initial_values(model: Model, source: InputFile) -> dict[str, FileTensor]:
    """From the graphs that run once, which it leaves empty."""
    found = {}
    for graph in (model.graphs[op.option(0, "<i4")] for op in model.graphs[0].operators if op.code == Code.CALL_ONCE):
        names = _resources(graph)
        for op in (op for op in graph.operators if op.code != Code.VAR_HANDLE):
            if op.code != Code.ASSIGN_VARIABLE or not has_plain_data(op.operands[1], source):
                raise BufplanError("the graph of a CALL_ONCE may only assign constants to variables", source.name)
            found[names[op.operands[0]]] = op.operands[1]
        graph.operators = []
    return found


class _Threading:
    def __init__(self, graph: Graph, place: str) -> None:
        self._names, self._place = _resources(graph), place
        self.variables: dict[str | FileTensor, _Threaded] = {}
        """A resource goes by its name."""

    def _resource(self, handle: FileTensor, like: FileTensor) -> _Threaded:
        if (name := self._names.get(handle)) is None:
            raise BufplanError(f"the variable '{handle.name}' does not come from a VAR_HANDLE", self._place)
        variable = self.variables.setdefault(name, _Threaded(name, first := like.twin(), first))
        if (variable.first.dtype, variable.first.shape) != (like.dtype, like.shape):
            raise BufplanError(f"the variable '{name}' changes its type or its shape", self._place)
        return variable

    def current(self, tensor: FileTensor) -> FileTensor:
        if not tensor.is_variable:
            return tensor
        return self.variables.setdefault(tensor, _Threaded(tensor.name, tensor, tensor)).last

    def _renewed(self, tensor: FileTensor) -> FileTensor:
        if tensor.is_variable:
            self.current(tensor)
            self.variables[tensor].last = tensor.twin()
        return self.current(tensor)

    def visit(self, op: Operator) -> bool:
        """Whether it stays."""
        updated = [tensor for tensor in op.operands if tensor.is_variable and op.code in _UPDATING]
        op.slots = [tensor and self.current(tensor) for tensor in op.slots]
        op.results = [*map(self._renewed, (*op.results, *updated))]
        if op.code == Code.READ_VARIABLE:
            op.slots = [self._resource(op.operands[0], op.results[0]).last]
        elif op.code == Code.ASSIGN_VARIABLE:
            self._resource(*op.operands).last = op.operands[1]
        return op.code not in (Code.CALL_ONCE, Code.VAR_HANDLE, Code.ASSIGN_VARIABLE)


def _blank(tensor: FileTensor) -> Weight:
    """As tflite-micro resets it."""
    element = np.array(tensor.zero_point if tensor.dtype == "int8" else 0, tensor.dtype)
    return Weight.repeating(element.tobytes(), tensor.shape)


def thread_variables(model: Model, source: InputFile) -> list[Variable]:
    """Those of the main graph, in the order of their inputs and outputs. Each has a name of its own."""
    main, initial = model.graphs[0], _initial_values(model, source)
    threading = _Threading(main, source.name)
    main.operators = [*filter(threading.visit, main.operators)]
    main.outputs = [*map(threading.current, main.outputs)]
    found: dict[str, Variable] = {}
    for number, (key, variable) in enumerate(threading.variables.items()):
        first, given = variable.first, initial.get(key) if isinstance(key, str) else None
        name = variable.name if variable.name and variable.name not in found else f"{variable.name} #{number}".strip()
        if not first.dtype or (given and (given.dtype, given.shape) != (first.dtype, first.shape)):
            raise BufplanError(f"the variable '{name}' has no one shape and numeric type", source.name)
        found[name] = Variable(name, weight_of(given, source) if given else _blank(first))
        main.inputs.append(first)
        main.outputs.append(variable.last)
    return [*found.values()]
