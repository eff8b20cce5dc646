"""PyTorch's exported programs and graphs, on their way to torch-mlir."""

import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import TreeSpec
from torch_mlir import ir
from torch_mlir.extras.fx_importer import ContextCache, FxImporter

from ...base.errors import BufplanError, reason_of
from ...base.mappings import MappedFiles
from ...dialect.handles import Module
from ..converters.torch_dialect import lower_torch, new_context
from ..entry import NamedWeight, Port, bind_weights, describe, entry_of
from ..job import Job
from .calls import as_array
from .decompositions import decompositions
from .graphs import keep_results
from .guards import assert_guards
from .repairs import repair
from .rewriting import Rewriter, Rule, rewrite
from .splats import fold_splats
from .wide_types import compute_in_wide_types

_TO_BACKEND = "func.func(torch-match-quantized-custom-ops),torchdynamo-export-to-torch-backend-pipeline"
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def _frame_of(node: torch.fx.Node) -> tuple[str, int] | None:
    """The innermost one outside PyTorch itself."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
    outside = [frame for frame in frames if not Path(frame[0]).is_relative_to(Path(torch.__file__).parent)]
    return (outside or frames)[-1] if frames else None


class _WithLayerNames(ContextCache):
    def get_node_location(self, node: torch.fx.Node) -> ir.Location:
        layer, *_ = [("",), *(node.meta.get("nn_module_stack") or {}).values()][-1]
        frame = _frame_of(node)
        line = ir.Location.file(*frame, 0, self._c) if frame else None
        return ir.Location.name(layer or node.name, line, self._c)


def _legalize(graph: torch.fx.Graph, job: Job) -> None:
    def located(rule: Rule, emit: Rewriter) -> torch.fx.Node | list[torch.fx.Node] | None:
        try:
            return rule(emit)
        except Exception as error:
            frame, said = _frame_of(emit.node), getattr(error, "message", None)
            message = said or f"cannot lower '{emit.node.target}': {reason_of(error)}"
            raise BufplanError(message, f"{frame[0]}:{frame[1]}:0" if frame else job.name) from None

    for rule in (fold_splats, repair, compute_in_wide_types):
        rewrite(graph, partial(located, rule))


def import_graph(graph: torch.fx.Graph, job: Job) -> Module:
    """Of ATen ops that change none of their operands. Each placeholder becomes an argument."""
    job.progress("converting the model")
    _legalize(graph, job)
    context = new_context()
    importer = FxImporter(context=context)
    importer._cc = _WithLayerNames(context, py_attr_tracker=importer._py_attr_tracker)
    try:
        importer.import_stateless_graph(graph)
    except Exception as error:
        raise BufplanError(f"torch-mlir cannot import the model: {reason_of(error)}", job.name) from None
    return lower_torch(importer.module, _TO_BACKEND, job)


def _port(name: str | None, node: torch.fx.Node) -> Port:
    value = node.meta["val"]
    if not isinstance(value, torch.Tensor):
        return Port(name)
    is_unsigned = not value.dtype.is_signed and value.dtype != torch.bool
    return Port(name, ["" if isinstance(size, int) else str(size) for size in value.shape], is_unsigned)


def _result_names(program: torch.export.ExportedProgram) -> list[str | None]:
    """Their keys, where the model returns a mapping."""

    def names(spec: TreeSpec, name: str | None) -> Iterator[str | None]:
        if spec.is_leaf():
            yield name
        are_keys = isinstance(spec.context, list) and len(spec.context) == spec.num_children
        for number, child in enumerate(spec.children()):
            key = spec.context[number] if are_keys else number if name else None
            yield from names(child, None if key is None else f"{name}_{key}" if name else str(key))

    return [*names(program.call_spec.out_spec, None)]


def import_program(program: torch.export.ExportedProgram, job: Job) -> Module:
    job.progress("decomposing the model")
    exported = program
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program = program.run_decompositions(decompositions())
        except Exception as error:
            raise BufplanError(f"PyTorch cannot decompose the model: {reason_of(error)}", job.name) from None
    signature, graph = program.graph_signature, program.graph
    for spec in (spec for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT):
        advice = "call eval() first, or have it take the old value and return the new one"
        raise BufplanError(f"the model changes '{spec.target}' in place; {advice}", job.name)
    state, weights, arguments = program.state_dict | program.constants, dict[int, NamedWeight](), list[Port]()
    mapped = MappedFiles()
    for node, given in zip(graph.find_nodes(op="placeholder"), signature.input_specs):
        if isinstance(given.arg, torch.export.graph_signature.ConstantArgument):
            node.replace_all_uses_with(given.arg.value)
            graph.erase_node(node)
        elif given.kind == InputKind.USER_INPUT:
            arguments.append(_port(given.arg.name, node))
        else:
            weight = mapped.weight_of(as_array(state[given.target]))
            weights[len(weights) + len(arguments)] = NamedWeight(given.target, weight)
    named = zip(_result_names(program), keep_results(graph))
    results = [_port(name, node) for name, node in named if isinstance(node, torch.fx.Node)]
    module = import_graph(graph, job)
    with job.context, module.operation.location:
        bind_weights(entry_of(module), weights)
        describe(entry_of(module), arguments, results)
        assert_guards(exported, entry_of(module))
    return module
