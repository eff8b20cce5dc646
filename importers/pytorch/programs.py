"""PyTorch's exported programs, on their way to torch-mlir."""

import warnings

import torch

from ...base.calls import GENERATOR
from ...base.errors import BufplanError, reason_of
from ...dialect.handles import Module
from ..entry import NEW_GENERATOR, bind_weights, describe, entry_of, mark_updates
from ..job import Job
from .guards import assert_guards
from .interface import Interface, Variable, interface_of, updates_its_inputs
from .lowering import import_graph
from .ops.decompositions import decompositions
from .ops.primitives import ours
from .ops.random import is_key
from .ops.rewriting import Rewriter, aten


def _draw_keys(graph: torch.fx.Graph, interface: Interface) -> None:
    """From a generator that is part of the state."""
    if not (draws := [*filter(is_key, graph.nodes)]):
        return
    example = draws[0].meta["val"]
    with graph.inserting_before():
        generator = graph.placeholder("generator")
    with example.fake_mode:
        generator.meta["val"] = example.new_empty(2)

    for stream, draw in enumerate(draws):
        draw.target, draw.args, draw.kwargs = ours.draw_key.default, (generator, stream), {}
    emit = Rewriter(graph.output_node(), example.fake_mode, {})
    counted = emit(aten.add.Tensor, generator, emit(aten.arange.default, 2))
    interface.add_state(Variable(GENERATOR, NEW_GENERATOR, generator, counted))


def import_program(program: torch.export.ExportedProgram, job: Job) -> Module:
    job.progress("decomposing the model")
    exported = program
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program = program.run_decompositions(decompositions(updates_its_inputs(program)))
        except Exception as error:
            raise BufplanError(f"PyTorch cannot decompose the model: {reason_of(error)}", job.name) from None
    interface = interface_of(program, job)
    _draw_keys(program.graph, interface)
    module = import_graph(program.graph, job)
    with job.context, module.operation.location:
        bind_weights(entry_of(module), interface.weights)
        describe(entry_of(module), interface.arguments, interface.results)
        mark_updates(entry_of(module), interface.updates)
        assert_guards(exported, entry_of(module))
    return module
