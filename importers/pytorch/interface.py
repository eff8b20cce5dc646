"""Sorts the inputs and outputs of an exported program into weights, arguments, state and results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import Node
from torch.utils._pytree import TreeSpec

from ...base.errors import BufplanError
from ...base.mappings import MappedFiles
from ...base.weights import Weight
from ..entry import NamedWeight, Port, Update
from ..job import Job
from .calls import as_array

_UPDATES = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION, OutputKind.USER_INPUT_MUTATION)


class Variable(NamedTuple):
    """One of the state."""

    name: str
    initial: Weight
    old: Node
    new: Node


@dataclass
class Interface:
    """The graph's placeholders are the arguments with the weights among them; the state is last."""

    weights: dict[int, NamedWeight] = field(default_factory=dict)
    arguments: list[Port] = field(default_factory=list)
    results: list[Port] = field(default_factory=list)
    updates: list[Update] = field(default_factory=list)

    def add_argument(self, name: str, old: Node, new: Node | None, initial: Weight | None = None) -> None:
        if new is not None:
            end = old.graph.output_node()
            end.args = ((*end.args[0], new),)  # type: ignore[misc]
            self.updates.append(Update(len(self.arguments), initial))
        self.arguments.append(_port(name, old))

    def add_state(self, variable: Variable) -> None:
        last = [node for node in variable.old.graph.nodes if node.op == "placeholder"][-1]
        if last is not variable.old:
            last.append(variable.old)
        self.add_argument(variable.name, variable.old, variable.new, variable.initial)


def _port(name: str | None, node: Node) -> Port:
    value = node.meta["val"]
    if not isinstance(value, torch.Tensor):
        return Port(name)
    is_unsigned = not value.dtype.is_signed and value.dtype != torch.bool
    return Port(name, ["" if isinstance(size, int) else str(size) for size in value.shape], is_unsigned)


def _result_names(spec: TreeSpec, name: str | None = None) -> Iterator[str | None]:
    """Their keys, where the model returns a mapping."""
    if spec.is_leaf():
        yield name
    are_keys = isinstance(spec.context, list) and len(spec.context) == spec.num_children
    for number, child in enumerate(spec.children()):
        key = spec.context[number] if are_keys else number if name else None
        yield from _result_names(child, None if key is None else f"{name}_{key}" if name else str(key))


def updates_its_inputs(program: ExportedProgram) -> bool:
    """Before it is decomposed, a graph may do that in place, and its signature is silent then."""

    def writes_an_input(node: Node) -> bool:
        if not isinstance(node.target, torch._ops.OpOverload) or not node.target._schema.is_mutable:
            return False
        while node.all_input_nodes and isinstance(op := node.target, torch._ops.OpOverload):
            if not op.is_view and not op._schema.is_mutable:
                return False
            node = node.all_input_nodes[0]
        return node.op == "placeholder"

    is_declared = any(spec.kind in _UPDATES for spec in program.graph_signature.output_specs)
    return is_declared or any(map(writes_an_input, program.graph.nodes))


def _refuse_shared_memory(tensors: dict[str, torch.Tensor], updated: set[str], place: str) -> None:
    """Each gets memory of its own, in which the other's updates would not show."""
    owners: dict[int, list[str]] = {}
    for name, tensor in tensors.items():
        if tensor.numel():
            owners.setdefault(tensor.untyped_storage().data_ptr(), []).append(name)
    for names in owners.values():
        for name, other in ((name, other) for name in updated.intersection(names) for other in names if other != name):
            if np.shares_memory(as_array(tensors[name]), as_array(tensors[other])):
                raise BufplanError(f"the model changes '{name}', which shares its memory with '{other}'", place)


def interface_of(program: ExportedProgram, job: Job) -> Interface:
    """Of a decomposed program, whose graph it rearranges to match."""
    signature, graph, interface = program.graph_signature, program.graph, Interface()
    outputs = [*zip(signature.output_specs, graph.output_node().args[0])]
    for spec in (spec for spec, _ in outputs if spec.kind not in (OutputKind.USER_OUTPUT, *_UPDATES)):
        raise BufplanError(f"the program has an output of the kind {spec.kind.name}, which is not imported", job.name)
    new_values = {(s.kind == OutputKind.USER_INPUT_MUTATION, s.target): n for s, n in outputs if s.kind in _UPDATES}
    seen = (node for spec, node in outputs if spec.kind == OutputKind.USER_OUTPUT)
    results = [pair for pair in zip(_result_names(program.call_spec.out_spec), seen) if isinstance(pair[1], Node)]
    graph.output_node().args = (tuple(node for _, node in results),)
    interface.results = [_port(name, node) for name, node in results]
    tensors, mapped, state = program.state_dict | program.constants, MappedFiles(), list[Variable]()
    inputs = [*zip(graph.find_nodes(op="placeholder"), signature.input_specs)]
    for node, given in inputs:
        if isinstance(given.arg, ConstantArgument):
            node.replace_all_uses_with(given.arg.value)
            graph.erase_node(node)
        elif given.kind == InputKind.USER_INPUT:
            interface.add_argument(given.arg.name, node, new_values.get((True, given.arg.name)))
        elif (False, given.target) in new_values or (given.target in job.shared_state and node.users):
            new = new_values.get((False, given.target), node)
            state.append(Variable(given.target, mapped.weight_of(as_array(tensors[given.target])), node, new))
        else:
            weight = NamedWeight(given.target, mapped.weight_of(as_array(tensors[given.target])))
            interface.weights[len(interface.weights) + len(interface.arguments)] = weight
    updated = {variable.name for variable in state}
    used = {given.target for node, given in inputs if given.target in tensors and node.users}
    _refuse_shared_memory({name: tensors[name] for name in sorted(used | updated)}, updated, job.name)
    for variable in state:
        interface.add_state(variable)
    return interface
