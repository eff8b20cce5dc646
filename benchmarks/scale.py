"""Time and memory of bufplan-opt on functions of 2,000 and 20,000 allocs, with five ops for each."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import models

STYLES = ("chain", "freed", "allocs-first", "loops")


def program(count, style):
    """Each buffer is computed from the one before, and one a few steps back is read."""
    type_ = "memref<64xf32>"
    allocs = [f"%b{i} = memref.alloc() : {type_}" for i in range(count)]
    lines = [
        "func.func @main(%x: f32, %n: index) -> f32 {",
        "%c0 = arith.constant 0 : index",
        "%c1 = arith.constant 1 : index",
    ]
    lines += ["%s0 = arith.addf %x, %x : f32", *(allocs if style == "allocs-first" else ())]
    for i in range(count):
        lines += [allocs[i]] * (style != "allocs-first")
        if style == "loops":
            lines.append(f"scf.for %i = %c0 to %n step %c1 {{ memref.store %s{i}, %b{i}[%i] : {type_} }}")
        elif i % 2:
            lines.append(f"linalg.add ins(%b{i - 1}, %b{i - 1} : {type_}, {type_}) outs(%b{i} : {type_})")
        else:
            lines.append(f"linalg.fill ins(%s{i} : f32) outs(%b{i} : {type_})")
        lines += [f"%v{i} = memref.load %b{max(0, i - 3)}[%c1] : {type_}", f"%s{i + 1} = arith.addf %s{i}, %v{i} : f32"]
        if style == "freed" and i >= 3:
            lines.append(f"memref.dealloc %b{i - 3} : {type_}")
        elif style != "loops":
            lines.append(f"memref.store %v{i}, %b{i}[%c1] : {type_}")
    return "\n".join([*lines, f"return %s{count} : f32", "}"])


def measure(path, flag):
    start = time.perf_counter()
    process = subprocess.Popen([Path(sys.executable).with_name("bufplan-opt"), path, flag, "-o", os.devnull])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"bufplan-opt {flag} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    models.header("Program", "Pass", "2,000 allocs, s", "20,000 allocs, s", "Ratio", "Peak MiB")
    with tempfile.TemporaryDirectory() as folder:
        for style in sys.argv[1:] or STYLES:
            paths = [Path(folder, f"{count}.mlir") for count in (2000, 20000)]
            for path in paths:
                path.write_text(program(int(path.stem), style))
            for flag in ("--buffer-reuse", "--bufplan-optimize"):
                (small, _), (large, memory) = (measure(path, flag) for path in paths)
                models.row(style, f"`{flag}`", f"{small:.1f}", f"{large:.1f}", f"{large / small:.1f}", f"{memory:.0f}")


if __name__ == "__main__":
    main()
