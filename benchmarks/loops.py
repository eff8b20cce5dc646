"""Programs on memrefs: loop nests beside `affine-loop-fusion`, and models that stock MLIR has bufferized."""

import re
import subprocess
import sysconfig
from pathlib import Path

import models

from bufplan.importers.source import load
from bufplan.pipelines.manager import run_pipeline
from bufplan.runtime import jit

NESTS = Path(__file__).parents[1] / "tests" / "wasteful"
NAMES = [
    *("harris_affine", "two_products_affine", "cnn_affine", "cnn_linalg_memrefs"),
    *("elementwise_loops", "array_expression_scf", "fused_but_whole"),
]
MLIR_OPT = Path(sysconfig.get_path("purelib"), "mlir", "bin", "mlir-opt")
SETTINGS = [
    f"mode={mode} {effort}"
    for mode in ("greedy", "producer", "sibling")
    for effort in ("", "compute-tolerance=100", "maximal")
]
CLEAN_UP = "canonicalize,cse,affine-scalrep,canonicalize,buffer-loop-hoisting,optimize-allocation-liveness"
BUFFERIZE = "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map}"
TO_LOOPS = "func.func(convert-linalg-to-affine-loops)"
ARGUMENTS = True, 1


def fused(text, setting):
    """None if upstream fails, or takes over a minute."""
    pipeline = f"builtin.module({TO_LOOPS},func.func(affine-loop-fusion{{{setting}}},{CLEAN_UP}))"
    try:
        done = subprocess.run([MLIR_OPT, "-p", pipeline], input=text, capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout


def cells(function, seconds):
    return f"{function.last_call.peak_bytes:,}", f"{seconds * 1e3:.3f}"


def nests():
    models.header("Program", "As written", "ms", "Stock fusion", "ms", "bufplan", "ms")
    for name in NAMES:
        text = (NESTS / f"{name}.mlir").read_text()
        expected = int(re.search(r"main\(true, 1\) = (-?\d+)", text)[1])
        variants = dict.fromkeys(filter(None, (fused(text, setting) for setting in SETTINGS)))
        written, *theirs = (jit(own, pipeline="convert-linalg-to-loops") for own in (text, *variants))
        right = [function for function in (written, *theirs) if function(*ARGUMENTS) == expected]
        functions = written, min(right, key=lambda function: function.last_call.peak_bytes), jit(text)
        assert functions[-1](*ARGUMENTS) == expected
        times = models.race(functions, ARGUMENTS)
        models.row(name, *(cell for function, seconds in zip(functions, times) for cell in cells(function, seconds)))


def peak(folder, pipeline):
    module = load(folder / "model.mlir")
    run_pipeline(module.operation, pipeline)
    function = jit(module)
    assert models.error(folder, function(*models.inputs(folder))) <= 1e-4
    return function.last_call.peak_bytes


def peaks(folder):
    bufferize = f"{BUFFERIZE},canonicalize,cse"
    return [peak(folder, pipeline) for pipeline in ("", bufferize, f"{bufferize},{TO_LOOPS}")]


def bufferized(folders):
    models.header("Model", "As tensors", "Bufferized", "Ratio", "As affine loops", "Ratio")
    ratios = []
    for folder, (tensors, *others) in zip(folders, models.side_by_side(peaks, folders)):
        ratios.append([size / tensors for size in others])
        models.row(folder.name, f"{tensors:,}", *(cell for n in others for cell in (f"{n:,}", f"{n / tensors:.2f}")))
    models.row("Mean", "", *(cell for column in zip(*ratios) for cell in ("", f"{sum(column) / len(column):.2f}")))


if __name__ == "__main__":
    parser = models.parser(__doc__)
    parser.add_argument("--nests", action="store_true", help="the first table, in place of the second")
    options = parser.parse_args()
    if options.nests:
        nests()
    else:
        bufferized(models.folders(options))
