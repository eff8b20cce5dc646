"""An exported program holds only the branches that its example took. These assertions keep a call to those.

They are the ranges of its dimensions, the dimensions that it took for equal, and the conditions that tracing met.
"""

import ast
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import cast

import torch
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils import _pytree as pytree

from ...base.errors import remark
from ...dialect.bindings import body_of, listed
from ...dialect.builder import Builder, Index
from ...dialect.handles import Operation, Value
from .calls import parameters_of

_TRACED_FROM = 2
"""Tracing takes each size to be at least this, but PyTorch lets smaller ones pass."""
_OPERATORS = {ast.Add: "addi", ast.Sub: "subi", ast.Mult: "muli", ast.FloorDiv: "floordivsi"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}
_FUNCTIONS = {"min": "minsi", "max": "maxsi"}
_ABOUT_LAYOUT = re.compile(r"\.(stride|storage_offset)\(")


class _Unreadable(Exception):
    pass


class _Emitter:
    """Computes Python expressions over some named numbers."""

    def __init__(self, b: Builder, numbers: Mapping[str, Value]) -> None:
        self._b, self._numbers = b, numbers

    def __call__(self, node: ast.expr) -> Value:
        b = self._b
        if (known := self._numbers.get(ast.unparse(node))) is not None:
            return known
        match node:
            case ast.Constant(value=int(number)) if abs(number) < 1 << 63:
                return b.constant(number)
            case ast.UnaryOp(op=ast.USub()):
                return b.binary("subi", 0, self(node.operand))
            case ast.UnaryOp(op=ast.Not()):
                return b.binary("xori", self(node.operand), b.constant(1, b.integer(1)))
            case ast.BinOp(op=ast.Mod()):
                left, right = self(node.left), self(node.right)
                return b.binary("subi", left, b.binary("muli", b.binary("floordivsi", left, right), right))
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=int(power))) if power > 0:
                return reduce(partial(b.binary, "muli"), [self(node.left)] * power)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return b.binary(_OPERATORS[type(node.op)], self(node.left), self(node.right))
            case ast.BoolOp():
                return reduce(
                    partial(b.binary, "andi" if isinstance(node.op, ast.And) else "ori"), map(self, node.values)
                )
            case ast.Compare(ops=[kind]) if type(kind) in _COMPARISONS:
                return b.compare(_COMPARISONS[type(kind)], self(node.left), self(node.comparators[0]))
            case ast.Call(func=ast.Name(id=name)) if name in _FUNCTIONS:
                return reduce(partial(b.binary, _FUNCTIONS[name]), map(self, node.args))
        raise _Unreadable


def _inputs(program: torch.export.ExportedProgram) -> Iterator[tuple[list[str], object]]:
    """Of each that is not built in: what guards may call it, and its example."""
    pairs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs)
    users = [(node, spec.arg) for node, spec in pairs if spec.kind == InputKind.USER_INPUT]
    paths = []
    for parameter in parameters_of(program):
        tree = pytree.tree_unflatten([0] * parameter.structure.num_leaves, parameter.structure)
        variadic = re.sub(r"(.*)_(\d+)$", r"L['\1'][\2]", parameter.name)
        stems = f"L[{parameter.name!r}]", f"L['kwargs'][{parameter.name!r}]", variadic
        paths += [[stem + pytree.keystr(path) for stem in stems] for path, _ in pytree.tree_leaves_with_path(tree)]
    for number, ((node, given), names) in enumerate(zip(users, paths)):
        if not isinstance(given, ConstantArgument):
            yield [*names, f"L['flat_args'][{number}]"], node.meta["val"]


def _declared(program: torch.export.ExportedProgram, sizes: Sequence[tuple[str, torch.SymInt]]) -> Iterator[str]:
    """Conditions on the named sizes. Each symbol is told by the first size that is linear in it alone."""
    told: dict[object, str] = {}
    for name, expr in sorted(((name, size.node.expr) for name, size in sizes), key=lambda one: not one[1].is_Symbol):
        symbol, *others = expr.free_symbols or [None]
        if symbol is not None and not others and symbol not in told:
            step, start = expr.coeff(symbol), expr.subs(symbol, 0)
            if expr == step * symbol + start and step.is_Integer:
                told[symbol] = name if expr == symbol else f"(({name} - {start}) // {step})"
        if told.get(expr) != name and told.keys() >= expr.free_symbols:
            spelled = {str(symbol): text for symbol, text in told.items()}
            yield f"{name} == " + "".join(spelled.get(word, word) for word in re.split(r"(\w+)", str(expr)))
        if (limits := program.range_constraints.get(expr)) is not None:
            if limits.lower > _TRACED_FROM:
                yield f"{name} >= {limits.lower}"
            if float(limits.upper) < math.inf:
                yield f"{name} <= {limits.upper}"


def assert_guards(program: torch.export.ExportedProgram, function: Operation) -> None:
    """The function's arguments are the program's inputs, without its weights."""
    b, numbers, sizes = Builder.at_start(function), dict[str, Value](), list[tuple[str, torch.SymInt]]()
    for (names, example), argument in zip(_inputs(program), listed(body_of(function).arguments)):
        own: list[tuple[str, object, Index]]
        if isinstance(example, torch.Tensor):
            own = [
                (f".size()[{d}]", n, b.dim(argument, d)) for d, n in enumerate(example.shape) if not isinstance(n, int)
            ]
        else:
            own = [("", example, b.cast_index(argument, b.index))] if isinstance(example, torch.SymInt) else []
        for suffix, size, value in own:
            numbers |= {name + suffix: b.materialize(value) for name in names}
            sizes.append((names[0] + suffix, cast(torch.SymInt, size)))
    for condition in dict.fromkeys([*_declared(program, sizes), *getattr(program, "_guards_code", ())]):
        shown = re.sub(r"\.size\(\)", ".shape", re.sub(r"L\['(\w+)'\]", r"\1", condition))
        try:
            if not _ABOUT_LAYOUT.search(condition):
                holds = _Emitter(b, numbers)(ast.parse(condition, mode="eval").body)
                b.check(holds, f"the program was exported for {shown}")
        except (_Unreadable, SyntaxError):
            remark(f"the program was exported for {shown}, which calls are not checked for", function.location)
