"""Pack a CSV of buffers (id, lower, upper, size) and add each one's offset."""

import gc
import sys

from ..dialect.errors import BufplanError
from ..planning.packing.model import PackingError, validate
from ..planning.packing.solver import EFFORTS, solve
from ..planning.packing.table import TableError, read_table
from ._common import command, new_parser, read_input, size, write_outputs

_LISTED = 20


@command
def main(arguments: list[str]) -> None:
    parser = new_parser("bufplan-solve", __doc__)
    parser.add_argument("--input", "-input", required=True, metavar="FILE", help="the problem, or - for standard input")
    parser.add_argument(
        "--output", "-output", default="-", metavar="FILE", help="where to write the rows with their offsets"
    )
    parser.add_argument(
        "--capacity", "-capacity", type=size, metavar="N", help="stop at the first packing within N bytes"
    )
    parser.add_argument(
        "--validate", "-validate", action="store_true", help="check the answer once more, and print PASS"
    )
    parser.add_argument("--effort", choices=list(EFFORTS), default="default", help="how long to search")
    options = parser.parse_args(arguments)
    gc.disable()  # Loading numba takes longer than most searches, and a fifth of that is collection.
    data, name = read_input(options.input)
    try:
        table = read_table(data.decode("utf-8-sig", errors="surrogateescape"))
    except TableError as error:
        hint = "; save the file as UTF-8" if b"\0" in data else ""
        raise BufplanError(f"{error}{hint}", f"{name}:{error.line}") from None
    try:
        solution = solve(table.buffers, options.capacity, options.effort)
        if options.validate:
            validate(table.buffers, solution.offsets, options.capacity)
    except PackingError as error:
        culprits = [table.buffers[i] for i in error.culprits]
        listed = ", ".join(f"{b.name} ({b.size})" for b in culprits[:_LISTED]) + ", ..." * (len(culprits) > _LISTED)
        raise BufplanError(
            f"{error}" + f"\nnote: the buffers at the worst point are {listed}" * bool(culprits), name
        ) from None
    write_outputs({options.output: table.text(solution.offsets).encode(errors="surrogateescape")})
    proof = "proven optimal" if solution.optimal else "not proven optimal"
    print(
        f"height {solution.height}, lower bound {solution.lower_bound}, {proof}" + "\nPASS" * options.validate,
        file=sys.stderr,
    )
    gc.freeze()
