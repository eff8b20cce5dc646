"""Checks a call against the one that was exported: its containers, and the values that were built in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import torch
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils import _pytree as pytree

_GIVEN = object()
"""In the place of a value that was built in: the call gives this one."""


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """Without a copy."""
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(import_module("ml_dtypes").bfloat16)
    return tensor.numpy(force=True)


def _plain(value: object) -> object:
    return as_array(value) if isinstance(value, torch.Tensor) else value


def _parts(value: object, structure: pytree.TreeSpec, path: str) -> list[tuple[object, str]]:
    """In the order that they had when the program was exported."""
    if isinstance(structure.context, list) and isinstance(value, Mapping):
        if {*value} != {*structure.context}:
            raise ValueError(f"{path} has the keys {[*value]}, and was exported with {structure.context}")
        return [(value[key], f"{path}[{key!r}]") for key in structure.context]
    if structure.type in (list, tuple) and isinstance(value, list | tuple):
        if len(value) != structure.num_children:
            raise ValueError(f"{path} has {len(value)} items, and was exported with {structure.num_children}")
        return [(item, f"{path}[{number}]") for number, item in enumerate(value)]
    items, own = pytree.tree_flatten(value, is_leaf=lambda item: item is not value)
    if (own.type, own.context, own.num_children) != (structure.type, structure.context, structure.num_children):
        raise ValueError(f"{path} is not like the {structure.type.__name__} that it was exported with")
    return [(item, f"item {number} of {path}") for number, item in enumerate(items)]


def _leaves(value: object, structure: pytree.TreeSpec, path: str) -> Iterator[tuple[object, str]]:
    if structure.is_leaf():
        yield value, path
        return
    for (part, inner_path), inner in zip(_parts(value, structure, path), structure.children()):
        yield from _leaves(part, inner, inner_path)


def _is_same(given: object, built_in: object) -> bool:
    return not hasattr(given, "__array__") and (given == built_in or (given != given and built_in != built_in))


@dataclass(frozen=True)
class ForwardParameter:
    name: str
    structure: pytree.TreeSpec
    built_in: list[object]
    """For each leaf."""

    def arrays(self, value: object) -> Iterator[object]:
        for (leaf, path), built_in in zip(_leaves(value, self.structure, f"'{self.name}'"), self.built_in):
            if built_in is _GIVEN:
                yield _plain(leaf)
            elif not _is_same(leaf.item() if isinstance(leaf, np.generic) else leaf, built_in):
                raise ValueError(f"{path} is {leaf!r}, but exporting has built in {built_in!r}")


def parameters_of(program: torch.export.ExportedProgram) -> list[ForwardParameter]:
    """Those of the model's `forward`, in the order of the program's inputs."""
    positional, named = program.call_spec.in_spec.children()
    inputs = (spec.arg for spec in program.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT)
    leaves = (given.value if isinstance(given, ConstantArgument) else _GIVEN for given in inputs)
    declared = getattr(program.module_call_graph[0].signature, "forward_arg_names", None) or []
    names = [*(declared[i] if i < len(declared) else str(i) for i in range(positional.num_children)), *named.context]
    structures = [*positional.children(), *named.children()]
    return [
        ForwardParameter(name, one, [next(leaves) for _ in range(one.num_leaves)])
        for name, one in zip(names, structures)
    ]


def flatten_call(
    parameters: Sequence[ForwardParameter], given: Sequence[object], named: Mapping[str, object]
) -> tuple[list[object], dict[str, object]]:
    """A call may instead give just the arrays, as the function's own arguments. Raises ValueError."""
    if all(hasattr(value, "shape") and not isinstance(value, np.generic) for value in (*given, *named.values())):
        return [*map(_plain, given)], {name: _plain(value) for name, value in named.items()}
    if len(given) > len(parameters):
        raise ValueError(f"it was exported with {len(parameters)} arguments, and got {len(given)}")
    rest = {parameter.name: parameter for parameter in parameters[len(given) :]}
    needed = [name for name, parameter in rest.items() if any(leaf is _GIVEN for leaf in parameter.built_in)]
    if not {*needed} <= named.keys() <= rest.keys():
        raise ValueError(f"it still needs {needed} by name, and got {[*named]}")
    values = [*zip(parameters, given), *((rest[name], named[name]) for name in rest if name in named)]
    return [array for parameter, value in values for array in parameter.arrays(value)], {}
