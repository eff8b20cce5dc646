"""Packing problems as CSV, in MiniMalloc's format. docs/packing.md describes it."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from .model import Buffer, Piece

_COLUMNS = {
    **dict.fromkeys(("id", "buffer", "buffer_id"), "id"),
    **dict.fromkeys(("lower", "start", "begin"), "lower"),
    **dict.fromkeys(("upper", "end"), "upper"),
    **{name: name for name in ("size", "alignment", "offset", "hint", "gaps")},
}
_REQUIRED = ("id", "lower", "upper", "size")
_PREAMBLE = 50  # Lines in which the header is looked for: a spreadsheet may put a title and notes above it.
_GAP = re.compile(r"(-?\d+)-(-?\d+)(?:@(\d+):(\d+))?")
_NUMBER = re.compile(r"[+-]?\d{1,30}(\.0{1,2}|\.0{4,30})?|[+-]?\d{1,3}([,' \xa0\u202f]\d{3})+")


class TableError(Exception):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Table:
    """The rows as they were read, so that columns that we do not know survive."""

    header: list[str]
    rows: list[list[str]]
    buffers: list[Buffer]

    def text(self, offsets: Sequence[int] | None = None) -> str:
        header, rows = self.header, self.rows
        if offsets is not None:
            at = next((i for i, name in enumerate(header) if _column(name) == "offset"), len(header))
            header = [*header[:at], "offset", *header[at + 1 :]]
            rows = [[*row[:at], str(offset), *row[at + 1 :]] for row, offset in zip(rows, offsets)]
        out = io.StringIO()
        csv.writer(out, lineterminator="\n").writerows([header, *rows])
        return out.getvalue()

    @classmethod
    def of(cls, buffers: Sequence[Buffer]) -> "Table":
        """For buffers with no pin that are live at some time, and then wholly. MiniMalloc takes no empty offset."""
        rows = []
        for b in buffers:
            gaps = " ".join(f"{early.upper}-{late.lower}" for early, late in zip(b.pieces, b.pieces[1:]))
            cells = (b.name, b.pieces[0].lower, b.pieces[-1].upper, b.size, b.alignment, gaps)
            rows.append([str(cell) for cell in cells])
        return cls([*_REQUIRED, "alignment", "gaps"], rows, list(buffers))


def _column(name: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\s-]+", "_", name.strip().lower()))


def _integer(text: str, column: str) -> int:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{column} is '{text}', which is not a plain whole number" if text else f"{column} is empty")
    value = int(Decimal(re.sub(r"[^\d.+-]", "", text)))
    if abs(value) >= 1 << 60:
        raise ValueError(f"{column} is {text}, beyond the limit of 2^60")
    return value


def _buffer(cells: dict[str, str], inclusive: bool) -> Buffer:
    lower, upper, size = (_integer(cells[column], column) for column in _REQUIRED[1:])
    upper += inclusive
    alignment = _integer(cells.get("alignment") or "1", "alignment")
    pin = _integer(cells["offset"], "offset") if cells.get("offset") else None
    is_pin_valid = pin is None or (pin >= 0 and pin % max(alignment, 1) == 0)
    for valid, problem in (
        (cells["id"], "id is empty"),
        (lower <= upper, "the buffer ends before it starts"),
        (size >= 0, "size is negative"),
        (alignment >= 1, "alignment is less than 1"),
        (is_pin_valid, "offset is negative or not a multiple of the alignment"),
    ):
        if not valid:
            raise ValueError(problem)
    gaps = []
    for text in cells.get("gaps", "").split():
        if not (match := _GAP.fullmatch(text)):
            raise ValueError(f"the gap '{text}' is neither lo-hi nor lo-hi@a:b")
        gaps.append((Piece(int(match[1]), int(match[2]) + inclusive, int(match[3] or 0), int(match[4] or 0)), text))
    pieces, time = [], lower
    for gap, text in sorted(gaps):
        if not (time <= gap.lower <= gap.upper <= upper and gap.start <= gap.stop <= size):
            raise ValueError(f"the gap '{text}' overlaps another, or lies outside the buffer")
        pieces += [Piece(time, gap.lower, 0, size), gap]
        time = gap.upper
    pieces.append(Piece(time, upper, 0, size))
    return Buffer(size, tuple(p for p in pieces if p.lower < p.upper and p.start < p.stop), alignment, pin, cells["id"])


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The first line that names the required columns, and its delimiter. Titles may stand above it."""
    for number, line in enumerate(lines[:_PREAMBLE]):
        for delimiter in ",;\t|":
            if set(_REQUIRED) <= {_column(cell.strip().strip('"')) for cell in line.split(delimiter)}:
                return number, delimiter
    known = {_column(cell.strip('" ')) for cell in re.split(r"[,;\t|]", lines[0].strip())} if lines else set()
    raise TableError(f"the header has no column for {', '.join(c for c in _REQUIRED if c not in known)}", 1)


def read_table(text: str) -> Table:
    lines = io.StringIO(text, newline="").readlines()
    skipped, delimiter = _find_header(lines)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    try:
        header = [name.strip() for name in next(reader)]
        while not header[-1]:
            header.pop()
        columns = [_column(name) for name in header]
        if twice := next((c for c in columns if c and columns.count(c) > 1), None):
            raise ValueError(f"the header has two columns for {twice}")
        table = Table(header, [], [])
        seen: dict[str, int] = {}
        inclusive = header[columns.index("upper")].lower() == "end"
        for raw in reader:
            row = [cell.strip() for cell in raw] + [""] * (len(header) - len(raw))
            if any(row[len(header) :]):
                raise ValueError(f"the row has {len(raw)} cells, and the header {len(header)}")
            if any(row):
                buffer = _buffer({column: cell for column, cell in zip(columns, row) if column}, inclusive)
                if buffer.name in seen:
                    raise ValueError(f"the id '{buffer.name}' is already on line {seen[buffer.name]}")
                if buffer.name.lower() in ("total", "sum") and buffer.size == sum(b.size for b in table.buffers):
                    raise ValueError("this row is the total of the others, and no buffer; remove it")
                seen[buffer.name] = skipped + reader.line_num
                table.buffers.append(buffer)
                table.rows.append(row[: len(header)])
    except (ValueError, csv.Error) as error:
        raise TableError(str(error), skipped + reader.line_num) from None
    return table
