"""Pack a CSV of buffers (id, lower, upper, size) and add each one's offset."""

import gc
import sys

from ..base.errors import BufplanError
from ..planning.packing.model import PackingError, validate
from ..planning.packing.solver import EFFORTS, solve
from ..planning.packing.table import TableError, read_table
from ._common import Parser, command, read_input, write_outputs
from ._options import size

_LISTED = 20


@command
def main(arguments: list[str]) -> None:
    parser = Parser("bufplan-solve", __doc__)
    parser.option("--input -input", "FILE", "the problem, or - for standard input", required=True)
    parser.option("--output -output", "FILE", "where to write the rows with their offsets", default="-")
    parser.option("--capacity -capacity", "N", "stop at the first packing within N bytes", type=size)
    parser.switch("--validate -validate", "check the answer once more, and print PASS")
    parser.option("--effort", None, "how long to search", choices=list(EFFORTS), default="default")
    options = parser.parse_args(arguments)
    gc.disable()  # Loading numba takes longer than most searches, and a fifth of that is collection.
    file = read_input(options.input)
    data, name = file.read(), file.name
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
        culprits = [f"{table.buffers[i].name} ({table.buffers[i].size})" for i in error.culprits]
        listed = [*culprits[:_LISTED], "..."] if len(culprits) > _LISTED else culprits
        note = f"\nnote: the buffers at the worst point are {', '.join(listed)}" if listed else ""
        raise BufplanError(f"{error}{note}", name) from None
    write_outputs({options.output: table.text(solution.offsets).encode(errors="surrogateescape")})
    proof = "proven optimal" if solution.optimal else "not proven optimal"
    print(f"height {solution.height}, lower bound {solution.lower_bound}, {proof}", file=sys.stderr)
    if options.validate:
        print("PASS", file=sys.stderr)
    gc.freeze()
