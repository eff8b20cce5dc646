"""Takes a decomposed graph through torch-mlir, and finds all the nodes for which that fails."""

from functools import partial
from typing import Any

from torch._decomp import decomposition_table
from torch.fx import Graph, Node
from torch_mlir import ir
from torch_mlir.extras.fx_importer import ContextCache, FxImporter

from ...base.errors import BufplanError, reason_of
from ...dialect.handles import Module
from ..converters.torch_dialect import lower_torch, new_context, refused_ops
from ..job import Job
from ..refusals import Refused, cannot_lower
from .graphs import copy_of
from .ops.decompositions import decompositions
from .ops.repairs import repair
from .ops.rewriting import SOURCE, Rewriter, Rule, aten, rewrite
from .ops.scalars import tidy_scalars
from .ops.selection import resolve_indices
from .ops.splats import fold_splats
from .ops.wide_types import compute_in_wide_types
from .origins import frame_of, layer_of, op_of, place_of_node

_TO_BACKEND = "func.func(torch-match-quantized-custom-ops),torchdynamo-export-to-torch-backend-pipeline"
_MOST_ROUNDS = 3  # Of decomposing what is refused. Each runs the converter on the whole graph.


Reasons = dict[str, str]
"""For the name of each node that cannot be lowered, why; or nothing, if the converter just lacks it."""


class UnsupportedOps(BufplanError):
    def __init__(self, reasons: Reasons, graph: Graph, program: str) -> None:
        refused = []
        for node in (node for node in graph.nodes if node.name in reasons):
            refused.append(Refused(op_of(node), place_of_node(node) or program, reasons[node.name]))
        first, *others = cannot_lower(refused)._diagnostics
        super().__init__(first.message, first.place, others)
        self.nodes = {*reasons}


class _Locations(ContextCache):
    """It knows the node that is being imported."""

    node: Node
    by_name_of_node = False

    def get_node_location(self, node: Node) -> ir.Location:
        self.node = node
        line = ir.Location.file(*frame, 0, self._c) if (frame := frame_of(node)) else None
        return ir.Location.name(node.name if self.by_name_of_node else layer_of(node), line, self._c)


def _cut_out(node: Node) -> None:
    """Its results become arguments, so that the rest of the graph can still be tried."""
    has_several = isinstance(node.meta.get("val"), tuple | list)
    for result in [*node.users] if has_several else [node]:
        with node.graph.inserting_before():
            argument = node.graph.placeholder(f"{result.name}_result")
        argument.meta = {"val": result.meta.get("val")}
        result.replace_all_uses_with(argument)
        if result is not node:
            node.graph.erase_node(result)
    node.graph.erase_node(node)
    if not has_several and argument.meta["val"] is None and not argument.users:
        node.graph.erase_node(argument)


class _Attempt:
    """On a copy of the graph."""

    def __init__(self, graph: Graph, to_decompose: set[object]) -> None:
        self.graph, self.reasons = copy_of(graph), Reasons()
        for node, source in zip(self.graph.nodes, graph.nodes):
            node.meta[SOURCE] = source.name
        self.refused_targets = set[Any]()
        table = decompositions() | {op: decomposition_table[op] for op in decomposition_table.keys() & to_decompose}
        rules: list[Rule] = [partial(_decomposed, to_decompose, table)] if to_decompose else []
        for rule in (*rules, resolve_indices, fold_splats, repair, compute_in_wide_types):
            rewrite(self.graph, partial(self._guarded, rule), table)
        tidy_scalars(self.graph)

    def _refuse(self, node: Node, reason: str) -> None:
        self.reasons.setdefault(node.meta[SOURCE], reason)
        self.refused_targets.add(node.target)

    def _guarded(self, rule: Rule, emit: Rewriter) -> Node | list[Node] | None:
        try:
            return rule(emit)
        except Exception as error:
            self._refuse(emit.node, reason_of(error))
            return None

    def imported(self, by_name_of_node: bool = False) -> ir.Module | None:
        """Without the nodes that torch-mlir cannot read. None if it cannot read an argument."""
        while True:
            importer = FxImporter(context=(context := new_context()))
            importer._cc = locations = _Locations(context, py_attr_tracker=importer._py_attr_tracker)
            locations.by_name_of_node = by_name_of_node
            try:
                importer.import_stateless_graph(self.graph)
                return importer.module
            except Exception as error:
                last = getattr(locations, "node", None)  # It rewrites each `as_strided` before all else.
                culprits = [last] if last else self.graph.find_nodes(op="call_function", target=aten.as_strided.default)
                if not culprits or culprits[0].op != "call_function":
                    if self.reasons:
                        return None
                    raise BufplanError(f"cannot import an argument or a result: {reason_of(error)}") from None
                for node in culprits:
                    self._refuse(node, "")
                    _cut_out(node)

    def find_the_rest(self) -> None:
        if imported := self.imported(by_name_of_node=True):
            reasons = refused_ops(imported, _TO_BACKEND)
            for node in (node for node in self.graph.nodes if node.name in reasons and node.op == "call_function"):
                self._refuse(node, reasons[node.name])


def _decomposed(wanted: set[object], table: dict, emit: Rewriter) -> Node | list[Node] | None:
    if emit.node.target not in wanted or emit.node.target not in table:
        return None
    try:
        return emit.traced(table[emit.node.target])
    except Exception:
        return None  # It is then refused as it is.


def import_graph(graph: Graph, job: Job) -> Module:
    """Of ATen ops that change none of their operands. Each placeholder becomes an argument."""
    job.progress("converting the model")
    to_decompose = set[object]()
    for _ in range(_MOST_ROUNDS):
        attempt = _Attempt(graph, to_decompose)
        if (imported := attempt.imported()) and not attempt.reasons:
            try:
                return lower_torch(imported, _TO_BACKEND, job)
            except BufplanError as error:
                failure = error
        attempt.find_the_rest()
        if not attempt.reasons:
            raise _at_the_users_op(failure, graph, job)
        more = {op for op in attempt.refused_targets - to_decompose if op in decomposition_table and not op.is_view}
        if not more:
            break
        to_decompose |= more
    raise UnsupportedOps(attempt.reasons, graph, job.name)


def _at_the_users_op(error: BufplanError, graph: Graph, job: Job) -> BufplanError:
    """For a failure that no op has alone. Only the line is known, and that may have several."""
    place = error._diagnostics[0].place
    there = (n for n in graph.nodes if n.op == "call_function" and (own := place_of_node(n)) and own == place)
    reasons = dict.fromkeys((node.name for node in there), "the converter fails on an op of this line")
    return UnsupportedOps(reasons, graph, job.name) if reasons else error
