"""The C and C++ header of a compiled function, and a test program for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from importlib import resources
from string import Template
from typing import TYPE_CHECKING

import numpy as np

from ...base.calls import GENERATOR
from ...base.errors import BufplanError
from ..host.buffer_info import BufferKind
from ..host.signature import Parameter
from ..llvm.threads import Threads

if TYPE_CHECKING:
    from .compiler import Compiled, Entry

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
    delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t
    while xor xor_eq std main size_t NULL
""".split()
CLASS_MEMBERS = """
    Run Reset ArgSize ResultSize BlockBytes LookupArgIndex LookupResultIndex Lookup Carve Aligned ArgOf status error
""".split()
_C_TYPES = {"bool": "bool", "float16": "uint16_t", "bfloat16": "uint16_t", "float32": "float", "float64": "double"}
_C_TYPES |= {"complex64": "float", "complex128": "double"}
_SET_WEIGHTS = Template("""
  /* It must outlive the calls. */
  void set_weights(${name}_source *source) { args_[${NAME}_WEIGHTS_ARG] = source; }""")
_STATE_METHODS = Template("""

  void Reset() { ${name}_reset(state_); }
  void *state_data() { return state_; }
  /* Uses another block of state, such as that of another entry's object. */
  void set_state_data(void *state) { state_ = state; }""")


def check_identifier(name: str, what: str, stands_alone: bool = True) -> None:
    taken = stands_alone and name in (*_KEYWORDS, *CLASS_MEMBERS)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or "__" in name or taken:
        rule = "use a letter, then letters, digits or single underscores, and no reserved word"
        raise BufplanError(f"{what} {name!r} is not usable in C and C++: {rule}")


def _string(text: str | None) -> str:
    """A C string literal. It is safe in a comment too."""
    plain = re.compile(rb"[\w .,:;<>()\[\]=+'-]")
    escaped = "".join(chr(b) if plain.match(bytes([b])) else f"\\{b:03o}" for b in (text or "").encode())
    return "NULL" if text is None else f'"{escaped}"'


def _template(file: str, /, **values: object) -> str:
    return Template(resources.files(__package__).joinpath("templates", file).read_text()).substitute(values)


def _rows(rows: Iterable[object], end: str) -> str:
    """C has no empty arrays, so each one ends with a spare entry."""
    return "".join(f"\n    {row}," for row in rows) + f"\n    {end}"


def _describe(name: str, kind: str, parameters: Sequence[Parameter]) -> dict[str, str]:
    shapes = [[-1 if n is None else n for n in p.shape or ()] for p in parameters]
    starts = [sum(map(len, shapes[:i])) for i in range(len(shapes))]
    rows = (
        f"{{{_string(p.name)}, {_string(p.dtype.name)}, {len(shape)}, {name}_{kind}_dims + {start}}}"
        for p, shape, start in zip(parameters, shapes, starts)
    )
    return {
        f"{kind}_dims": _rows((", ".join(map(str, shape)) for shape in shapes if shape), "0"),
        f"{kind}_infos": _rows(rows, "{NULL, NULL, 0, NULL}"),
    }


def _accessors(kind: str, parameters: Sequence[Parameter], taken: Collection[str]) -> str:
    """By position, and by name where that gives members that are free. The others can still be looked up."""
    lines = []
    names = [parameter.name for parameter in parameters]
    for i, parameter in enumerate(parameters):
        type_ = _C_TYPES.get(parameter.dtype.name, f"{parameter.dtype.name}_t")
        real_and_imaginary = [2] if parameter.dtype.kind == "c" else []
        shape = [*(parameter.shape or ()), *real_and_imaginary]
        name, stem = parameter.name or "", f"{kind}_{parameter.name}"
        # One that ends in "data" could be the data accessor of another name.
        is_usable = re.fullmatch(r"[A-Za-z]\w*(?<!data)", name, re.ASCII) and names.count(name) == 1
        named = [stem] if is_usable and not {stem, f"{stem}_data", f"set_{stem}_data"}.intersection(taken) else []
        for stem in (f"{kind}{i}", *named):
            if parameter.is_streamed:
                lines.append(f"void set_{stem}_source(const bufplan_source *source) {{ set_arg_data({i}, source); }}")
                continue
            lines.append(f"{type_} *{stem}_data() {{ return static_cast<{type_} *>({kind}s_[{i}]); }}")
            if kind == "arg":
                lines.append(f"void set_{stem}_data(const {type_} *data) {{ set_arg_data({i}, data); }}")
            if None not in shape[1:]:
                index = "0"
                for d, size in enumerate(shape):
                    index = f"({index}) * {size} + i{d}" if d else "i0"
                indices = ", ".join(f"size_t i{d}" for d in range(len(shape)))
                lines.append(f"{type_} &{stem}({indices}) {{ return {stem}_data()[{index}]; }}")
    return "".join(f"\n  {line}" for line in lines)


def _state_in_class(compiled: Compiled) -> dict[str, str]:
    """What the template of the class needs for it."""
    name = compiled.images.stem
    parts = {
        "state_argument": ", state_",
        "state_bytes": f" + Aligned({name.upper()}_STATE_BYTES)",
        "carve_state": "\n    state_ = next;\n    Reset();",
        "state_member": "\n  void *state_ = nullptr;",
        "state_methods": _STATE_METHODS.substitute(name=name),
    }
    return parts if compiled.state else dict.fromkeys(parts, "")


def _place_in_class(parameter: Parameter) -> int:
    """As `class.h.in` reads it."""
    return -2 if parameter.is_streamed else -1 if parameter.arena_offset is None else parameter.arena_offset


def _class(compiled: Compiled, entry: Entry, qualified: str) -> str:
    name, interface, _ = entry
    if None in (interface.arena_bytes, *interface.argument_bytes, *interface.result_bytes):
        return "/* There is no C++ class, since some sizes have no declared bound. */\n"
    *namespaces, cls = qualified.split("::")
    arguments, results = interface.signature.arguments, interface.signature.results
    counts = [sum((p.shape or ()).count(None) for p in side) for side in (arguments, results)]
    values = {"name": name, "NAME": name.upper(), "cls": cls, "arg_dims": counts[0] + 1, "result_dims": counts[1] + 1}
    for kind, side in (("arg", arguments), ("result", results)):
        values[f"{kind}_offsets"] = "".join(f"{_place_in_class(p)}, " for p in side) + "-1"
    values |= _state_in_class(compiled)
    taken = set(re.findall(r"\w+", _template("class.h.in", accessors="", **values)))
    accessors = _accessors("arg", arguments, taken) + _accessors("result", results, taken)
    if compiled.images.paged.placed:
        accessors += _SET_WEIGHTS.substitute(values)
    text = _template("class.h.in", accessors=accessors, **values)
    opening = "".join(f"namespace {space} {{\n" for space in namespaces)
    closing = "".join(f"}}  // namespace {space}\n" for space in reversed(namespaces))
    return f"#ifdef __cplusplus\n#include <string.h>\n\n{opening}{text}{closing}#endif\n"


def camel_case(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def _donations(entry: Entry) -> str:
    upper, lines = entry.name.upper(), []
    for argument, result in entry.interface.signature.donations.items():
        kind = "IN_OUT" if argument in entry.interface.signature.in_out else "DONATED"
        lines.append(f"#define {upper}_ARG{argument}_{kind} 1")
        if result is not None:
            lines.append(f"#define {upper}_RESULT{result}_IN_ARG {argument}")
    return _template("donations.h.in", NAME=upper, macros="\n".join(lines)) if lines else ""


def _macros(entry: Entry, values: Callable[[Parameter], dict[str, object]]) -> str:
    """For each argument and result, those of its `values` that are known."""
    signature, upper = entry.interface.signature, entry.name.upper()
    sides = (("ARG", signature.arguments), ("RESULT", signature.results))
    named = ((f"{upper}_{kind}{i}", parameter) for kind, side in sides for i, parameter in enumerate(side))
    known = ((stem, key, value) for stem, p in named for key, value in values(p).items() if value is not None)
    return "\n".join(
        f"#define {stem}_{key} {f'({value})' if '-' in str(value) else value}" for stem, key, value in known
    )


def _offsets(entry: Entry) -> str:
    macros = _macros(entry, lambda p: {"OFFSET": p.arena_offset})
    return macros and _template("offsets.h.in", name=entry.name, macros=macros)


def _quantization(entry: Entry) -> str:
    macros = _macros(entry, lambda p: {"SCALE": p.scale and f"{np.float32(p.scale)!s}f", "ZERO_POINT": p.zero_point})
    return macros and f"\n/* An element q stands for the real number SCALE * (q - ZERO_POINT). */\n{macros}\n"


def _threads(threads: Threads, upper: str) -> str:
    if threads.count == 1:
        return ""
    if threads.need_openmp:
        return f"\n/* Link with OpenMP's runtime, as by -fopenmp. */\n#define {upper}_THREADS {threads.count}\n"
    return _template("parallel_for.h.in", NAME=upper, count=threads.count, function=threads.parallel_for)


def _sources(compiled: Compiled, entry: Entry) -> str:
    """Of the paged weights, and of the streamed arguments."""
    names, text = {"name": entry.name, "NAME": entry.name.upper()}, ""
    if (paged := compiled.images.paged).placed:
        position = entry.interface.source_position
        text = _template("weights.h.in", file=compiled.weights_file, size=paged.size, position=position, **names)
    if macros := _macros(entry, lambda p: {"STREAMED": 1 if p.is_streamed else None}):
        text += _template("streams.h.in", macros=macros, **names)
    return text and _template("source.h.in", **names) + text


def _state(compiled: Compiled) -> str:
    """That of all entries."""
    if (state := compiled.state) is None:
        return ""
    name, alignment = compiled.images.stem, min(state.alignment, compiled.target.widest_alignment)
    generators = (part for part in state.parts if part.parameter.name == GENERATOR)
    seed = "".join(_template("seed.h.in", name=name, offset=part.offset) for part in generators)
    return _template("state.h.in", name=name, NAME=name.upper(), size=state.size, alignment=alignment) + seed


def header_text(compiled: Compiled, name: str, class_name: str) -> str:
    if len(compiled.entries) == 1:
        return _entry_text(compiled, compiled.entries[0], class_name)
    upper, size = name.upper(), compiled.arena_bytes
    classes = (class_name + camel_case(entry.interface.signature.name) for entry in compiled.entries)
    return _template(
        "entries.h.in",
        NAME=upper,
        arena="/* Its size is the largest that they ask for. */"
        if size is None
        else f"#define {upper}_ARENA_BYTES {size}",
        alignment=max(entry.interface.alignment for entry in compiled.entries),
        state=_state(compiled),
        entries="\n".join(_entry_text(compiled, *pair) for pair in zip(compiled.entries, classes)),
    )


def _entry_text(compiled: Compiled, entry: Entry, class_name: str) -> str:
    name, interface, table = entry
    signature, upper = interface.signature, name.upper()
    lines = [
        f" *   {kind} {i}: {re.sub(r'[^][ a-zA-Z0-9<>?,:]', '', p.type)}{f' {_string(p.name)}' if p.name else ''}"
        for kind, side in (("arg", signature.arguments), ("result", signature.results))
        for i, p in enumerate(side)
    ]
    reasons = (_string(f"{place.rpartition('/')[2]}: {message}") for place, message in compiled.reasons)
    macros = _donations(entry) + _offsets(entry) + _quantization(entry)
    macros += _state(compiled) if len(compiled.entries) == 1 else ""
    encoded = (info.encode() for info in table.buffers)
    infos = (f"{{{first}ULL, {'~0' if second >> 63 else second}ULL}}" for first, second in encoded)
    return _template(
        "header.h.in",
        name=name,
        NAME=upper,
        entry=_string(signature.name),
        triple=_string(compiled.target.triple),
        signature="\n".join(lines) or " *   no arguments or results",
        **{
            f"{side}_{how}": count(kind)
            for side, kind in (("arg", BufferKind.ENTRY_PARAMETER), ("temp", BufferKind.TEMP))
            for how, count in (("total", table.total_bytes), ("aligned", table.aligned_bytes))
        },
        arena=f"/* The arena's size comes from {name}_arena_bytes. */"
        if interface.arena_bytes is None
        else f"#define {upper}_ARENA_BYTES {interface.arena_bytes}",
        alignment=interface.alignment,
        num_args=len(signature.arguments),
        num_results=len(signature.results),
        num_buffers=len(table.buffers),
        num_errors=len(compiled.reasons),
        buffer_infos=_rows(infos, "{0ULL, ~0ULL}"),
        arg_indices=_rows(table.arg_indices, "-1"),
        result_indices=_rows(table.result_indices, "-1"),
        errors=_rows(reasons, "NULL"),
        queries=_template("queries.h.in", name=name, NAME=upper) if interface.is_dynamic else "",
        macros=macros + _threads(compiled.threads, upper) + _sources(compiled, entry),
        cls=_class(compiled, entry, class_name),
        state_parameter=", void *state" if compiled.state else "",
        **_describe(name, "arg", signature.arguments),
        **_describe(name, "result", signature.results),
    )


def test_program_text(compiled: Compiled, name: str) -> str:
    interface = compiled.entries[-1].interface
    if interface.is_dynamic or len(compiled.entries) > 1:
        raise BufplanError("a test program needs static shapes, and one entry", interface.signature.place)
    state = ", state" if compiled.state else ""
    streamed = (i for i, parameter in enumerate(interface.signature.arguments) if parameter.is_streamed)
    streams = "".join(f"  free(args[{i}]);\n  args[{i}] = zero_source();\n" for i in streamed)
    values = {"file": compiled.weights_file, "state": state, "streams": streams, "has_streams": int(bool(streams))}
    return _template("test.c.in", name=name, NAME=name.upper(), **values)
