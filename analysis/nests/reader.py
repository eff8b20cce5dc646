"""Reads a loop nest as statements.

What a loop carries, and a scalar in memory that each trip writes first, become cells. A conditional becomes selects.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

from ...base.polynomial import at_most
from ...dialect.bindings import attributes_of
from ...dialect.types import is_identity, is_scalar
from ..aliases.points_to import points_to_of
from ..flow.ops import Block, Op, ValueId
from ..flow.program import Function
from ..sizes.counters import condition_of
from ..sizes.expressions import Expr, in_order
from ..sizes.reader import SizeExpressions
from ..sizes.symbolic import sizes_of
from .statements import Access, Cell, Loops, Nest, Refusal, Statement, Term, under
from .subscripts import (
    ANY_LOOP,
    LOADS,
    LOOPS,
    PARALLEL_LOOPS,
    STORES,
    Linearizer,
    Loop,
    Subscript,
    Subscripts,
    delinearized,
    indices_of,
    memref_of,
)

_CONDITIONALS = ("scf.if", "affine.if")
_FORMULAS = ("affine.apply", "affine.min", "affine.max")
_ALLOCS = ("memref.alloc", "memref.alloca")
_OWN_ATTRIBUTES = set(
    "lowerBoundMap upperBoundMap step operandSegmentSizes staticLowerBound staticUpperBound staticStep "
    "lowerBoundsMap upperBoundsMap lowerBoundsGroups upperBoundsGroups steps reductions".split()
)
_DEAR = ("math.", "complex.", "arith.div", "arith.rem", "arith.ceildiv", "arith.floordiv")
_WIDEST_MARGIN = 64  # Elements. A load that a condition keeps from reaching farther is no border.

_Place = tuple[ValueId | Cell, Subscripts | None]
_Pending = dict[_Place, tuple[Access, Term]]
"""The stores of one arm of a conditional."""


def accesses_memory(function: Function, loop: Op) -> bool:
    return any(op.name in (*LOADS, *STORES) for op in function.snapshot.within(loop))


def read_nest(function: Function, loop: Op) -> Nest:
    """Each store is a statement of its own. Raises a Refusal."""
    return _Reader(function, loop).nest()


class _Reader:
    def __init__(self, function: Function, nest: Op) -> None:
        self._function, self._snapshot, self._sizes, self._nest = function, function.snapshot, sizes_of(function), nest
        self._linear, self._plain = Linearizer(function, nest), SizeExpressions(function, through_arithmetic=False)
        self._terms: dict[ValueId, Term] = {}
        self._cells: dict[ValueId, Cell] = {}
        self._loops: Loops = ()
        self._arms: list[_Pending] = []
        self._times = count()
        self._statements: list[Statement] = []
        self._checks: list[tuple[Loops, Term]] = []
        self._private = self._private_scalars()

    def nest(self) -> Nest:
        results = self._loop(self._nest)
        made = {check for statement in self._statements for check in statement.checks}
        if not self._statements or any(check not in made for _, check in self._checks):
            raise Refusal("it asserts what no store of the same loop needs")
        users = (user for buffers in self._private.values() for b in buffers for user in self._snapshot.users[b])
        allocs = (self._snapshot.defining_op(buffer) for buffers in self._private.values() for buffer in buffers)
        frees = (user for user in users if user.name == "memref.dealloc")
        return Nest(self._nest, self._statements, results, [*frees, *filter(None, allocs)])

    def _private_scalars(self) -> dict[Block, list[ValueId]]:
        """Those outside that only this nest uses, by the block that starts each one's uses with a store."""
        found, snapshot = dict[Block, list[ValueId]](), self._snapshot
        for buffer in dict.fromkeys(memref_of(op) for op in snapshot.within(self._nest) if op.name in STORES):
            maker, users = snapshot.defining_op(buffer), snapshot.users[buffer]
            if not maker or maker.name not in _ALLOCS or self._linear.is_inside(buffer):
                continue
            first, *others = uses = [user for user in users if user.name != "memref.dealloc"]
            are_plain = all(use.name in (*LOADS, *STORES) and self._nest.encloses(use) for use in uses)
            starts = first.name in STORES and first.block.parent is not None and first.block.parent.name in LOOPS
            is_scalar_cell = self._sizes.count(buffer) == 1 and points_to_of(self._function).is_local(buffer)
            if are_plain and starts and is_scalar_cell and all(use.ancestor_in(first.block) for use in others):
                found.setdefault(first.block, []).append(buffer)
        return found

    # Terms

    def _term(self, value: ValueId) -> Term:
        if value not in self._terms:
            if self._linear.is_inside(value):
                raise Refusal("it hands on a buffer that it makes")
            leaf = self._plain.make("value", type_=self._snapshot.types[value], detail=(value, None))
            self._terms[value] = Term(type=self._snapshot.types[value], given=leaf)
        return self._terms[value]

    def _formula(self, expr: Expr) -> Term:
        terms: dict[Expr, Term] = {}
        for node in in_order([expr]):
            if node.operands:
                attributes = {"predicate": node.detail} if node.name == "cmpi" else {}
                terms[node] = Term(
                    f"arith.{node.name}", tuple(map(terms.__getitem__, node.operands)), node.type, attributes
                )
            elif node.name != "value" or not self._linear.is_inside(node.detail[0]):
                terms[node] = Term(type=node.type, given=node)
            elif node.is_dimension:
                raise Refusal("it measures a buffer that it makes")
            else:
                terms[node] = self._term(node.detail[0])
        return terms[expr]

    def _compute(self, op: Op) -> None:
        operands, (result,) = tuple(map(self._term, op.operands)), op.results
        is_dear = op.name.startswith(_DEAR) or any(operand.is_dear for operand in operands)
        term = Term(op.name, operands, self._snapshot.types[result], attributes_of(op.handle), op.location, is_dear)
        users = self._snapshot.users[result]
        if is_dear and not self._arms and (len(users) > 1 or any(self._is_deeper(user, op) for user in users)):
            cell = Cell(self._snapshot.types[result], self._loops, op.location)
            self._store(self._in_cell(op, cell), term)
            term = self._load(self._in_cell(op, cell))
        self._terms[result] = term

    @staticmethod
    def _is_deeper(user: Op, op: Op) -> bool:
        top = user.ancestor_in(op.block)
        return top is not None and top is not user and top.name in ANY_LOOP

    # Accesses

    def _in_cell(self, op: Op, cell: Cell) -> Access:
        outer = [loop for loop in cell.loops if loop.trips != 1]
        shape = tuple(loop.trips for loop in outer)
        return Access(op, cell, shape, tuple(map(Subscript.of, outer)), self._loops, next(self._times))

    def _access(self, op: Op) -> Access:
        memref, subscripts = memref_of(op), self._linear.subscripts(op, self._loops)
        type_, shape = self._snapshot.types[memref], self._sizes.shape(memref)
        if not is_scalar(type_.element_type):
            raise Refusal(f"it accesses elements of type {type_.element_type}")
        if cell := self._cells.get(memref):
            return self._in_cell(op, cell)
        if self._linear.is_inside(memref) or not all(map(self._linear.is_invariant, shape)):
            raise Refusal("it accesses a memref that differs from trip to trip")
        if subscripts and len(shape) == 1 and is_identity(type_):
            shape, subscripts = delinearized(subscripts[0], shape[0]) or (shape, subscripts)
        if subscripts and not all(own.runs_forwards for own in subscripts):
            shape, subscripts = self._sizes.shape(memref), None
        return Access(op, memref, shape, subscripts, self._loops, next(self._times))

    def _load(self, access: Access, indices: Sequence[Term] = ()) -> Term:
        memory = access.memory
        element = memory.element if isinstance(memory, Cell) else self._snapshot.types[memory].element_type
        return Term(operands=tuple(indices), type=element, load=access)

    def _read(self, op: Op) -> Term:
        access = self._access(op)
        if self._arms:
            if any(place[0] == access.memory for arm in self._arms for place in arm):
                raise Refusal("a conditional in it reads what it has just written")
            access.margins = _margins(access)
        is_gather = access.subscripts is None
        return self._load(access, [*map(self._formula, indices_of(op, self._plain))] if is_gather else ())

    def _store(self, access: Access, value: Term) -> None:
        if access.subscripts is None:
            raise Refusal("it stores at a place that does not move forwards with its loops")
        if self._arms:
            self._arms[-1][access.memory, access.subscripts] = access, value
            return
        is_trusting = any(term.load and term.operands or term.name.startswith(_DEAR) for term in under([value]))
        around = ((loops, check) for loops, check in self._checks if loops == self._loops[: len(loops)])
        made = {check for statement in self._statements for check in statement.checks} if self._checks else set()
        checks = (check for loops, check in around if is_trusting or (loops == self._loops and check not in made))
        self._statements.append(Statement({access: value}, tuple(checks)))

    # Regions

    def _block(self, block: Block) -> list[Term]:
        for buffer in self._private.get(block, ()):
            self._make_cell(buffer)
        for op in block.ops[:-1]:
            self._op(op)
        return [*map(self._term, block.ops[-1].operands)]

    def _make_cell(self, buffer: ValueId) -> None:
        if self._arms or self._sizes.count(buffer) != 1:
            raise Refusal("its trips make buffers")
        self._cells[buffer] = Cell(self._snapshot.types[buffer].element_type, self._loops, self._nest.location)

    def _op(self, op: Op) -> None:
        types = [self._snapshot.types[value] for value in (*op.operands, *op.results)]
        if op.name in LOADS:
            self._terms[op.results[0]] = self._read(op)
        elif op.name in STORES:
            self._store(self._access(op), self._term(op.operands[0]))
        elif op.name in _ALLOCS:
            self._make_cell(op.results[0])
        elif op.name == "memref.dealloc" and op.operands[0] in self._cells:
            return
        elif op.name == "memref.dim" and (size := self._plain.number(op.results[0])).detail != (op.results[0], None):
            self._terms[op.results[0]] = self._formula(size)
        elif op.name in _FORMULAS:
            self._terms[op.results[0]] = self._formula(self._plain.formula(op))
        elif op.name in ANY_LOOP and not self._arms:
            cells = self._loop(op)
            self._terms |= {value: self._load(self._in_cell(op, cell)) for value, cell in zip(op.results, cells)}
        elif op.name in _CONDITIONALS and all(map(is_scalar, types)):
            self._conditional(op)
        elif op.traits.asserts and not self._arms:
            check = Term(op.name, (self._term(op.operands[0]),), None, attributes_of(op.handle), op.location)
            self._checks.append((self._loops, check))
        elif op.traits.pure and len(op.results) == 1 and not op.regions and all(map(is_scalar, types)):
            if self._arms and op.traits.may_trap and not self._divides_safely(op):
                raise Refusal(f"a condition guards its '{op.name}'")
            self._compute(op)
        else:
            raise Refusal(f"it holds '{op.name}'{' in a conditional' * bool(self._arms)}")

    def _divides_safely(self, op: Op) -> bool:
        return op.name.startswith("arith.") and (self._plain.number(op.operands[-1]).constant or 0) > 0

    def _handed_down(self, loop: Op, position: int) -> Cell | None:
        """The cell of the loop around, if this one only carries that value on."""
        outer, first, result = loop.block.parent, loop.initial_value(position), loop.results[position]
        if loop is self._nest or outer is None or first not in loop.block.arguments[1:]:
            return None
        is_yielded = loop.block.ops[-1].operands[loop.block.arguments.index(first) - 1] == result
        return self._cells[first] if is_yielded and self._snapshot.inputs_of(loop).count(first) == 1 else None

    def _loop(self, op: Op) -> list[Cell]:
        """Returns the cells of its results."""
        if not (loops := self._linear.loops(op)):
            raise Refusal("the bounds of a loop in it differ from trip to trip, or its step is no constant index")
        if op.results and op.name in PARALLEL_LOOPS:
            raise Refusal("a parallel loop in it has results")
        if any(loop.trips == 0 for loop in loops) or not attributes_of(op.handle).keys() <= _OWN_ATTRIBUTES:
            raise Refusal("a loop in it makes no trip, or has attributes of its own")
        body, cells = op.regions[0][0], []
        for position, result in enumerate(op.results):
            if not is_scalar(type_ := self._snapshot.types[result]):
                raise Refusal(f"it carries a {type_}")
            if (cell := self._handed_down(op, position)) is None:
                cell = Cell(type_, self._loops, op.location)
                self._store(self._in_cell(op, cell), self._term(op.initial_value(position)))
            cells.append(cell)
        self._loops += tuple(loops)
        self._terms.update(zip(body.arguments, map(self._variable, loops)))
        for argument, cell in zip(body.arguments[1:], cells):
            self._cells[argument], self._terms[argument] = cell, self._load(self._in_cell(op, cell))
        for cell, value, term in zip(cells, body.ops[-1].operands, self._block(body)):
            maker = self._snapshot.defining_op(value)
            if not (maker and maker.name in LOOPS and term.load and term.load.memory is cell):
                self._store(self._in_cell(body.ops[-1], cell), term)
        self._loops = self._loops[: -len(loops)]
        return cells

    def _variable(self, loop: Loop) -> Term:
        index = self._snapshot.types[loop.op.regions[0][0].arguments[0]]
        term = Term(type=index, counter=loop)
        for name, number, neutral in (("arith.muli", loop.step, 1), ("arith.addi", loop.lower, 0)):
            if number != neutral:
                term = Term(name, (term, Term(type=index, given=self._sizes.algebra.expression(number))), index)
        return term

    def _conditional(self, op: Op) -> None:
        is_affine = op.name == "affine.if"
        flag = self._formula(condition_of(op, self._plain)) if is_affine else self._term(op.operands[0])
        arms, results = [], []
        for region in op.regions:
            self._arms.append({})
            results.append(self._block(region[0]) if region else [])
            arms.append(self._arms.pop())

        def select(*values: Term) -> Term:
            return Term(
                "arith.select", (flag, *values), values[0].type, {}, op.location, any(v.is_dear for v in values)
            )

        self._terms.update(zip(op.results, map(select, *results)))
        self._store_either(arms, select)

    def _store_either(self, arms: list[_Pending], select: Callable[..., Term]) -> None:
        """An arm that leaves a place alone stores what is there."""
        places = {place: access for arm in arms for place, (access, _) in arm.items()}
        if len({memory for memory, _ in places}) < len(places):
            raise Refusal("a conditional in it stores at two places of one buffer")
        for place, access in places.items():
            old = self._load(replace(access, time=next(self._times)))
            is_ours = isinstance(access.memory, Cell) or self._is_local(access.memory)
            if not all(place in arm for arm in arms) and (not is_ours or _margins(access)):
                raise Refusal("it stores under a condition, where it may not store otherwise")
            values = (arm[place][1] if place in arm else old for arm in arms)
            self._store(replace(access, time=next(self._times)), select(*values))

    def _is_local(self, memref: ValueId) -> bool:
        points_to = points_to_of(self._function)
        return all(map(points_to.is_local, points_to.buffers(memref)))


def _margins(access: Access) -> tuple[tuple[int, int], ...]:
    """Nothing if it stays inside anyway."""
    margins = []
    for own, size in zip(access.subscripts or (), access.shape):
        low, high = (0 if at_most(excess, 0) else excess for excess in (-own.first, own.last + 1 - size))
        if isinstance(low, int) and isinstance(high, int) and max(low, high) <= _WIDEST_MARGIN:
            margins.append((low, high))
    if len(margins) < len(access.shape):
        raise Refusal("a condition keeps one of its accesses inside its buffer")
    return tuple(margins) if any(map(any, margins)) else ()
