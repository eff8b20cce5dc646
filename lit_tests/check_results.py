"""Checks that each public function keeps its results, and gains no leak."""

import argparse
import copy
from pathlib import Path

import numpy as np
from stock import STOCK

from bufplan.dialect.bindings import is_private
from bufplan.importers.source import load
from bufplan.runtime import jit

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", type=Path)
parser.add_argument("pipeline")
parser.add_argument("reference", type=Path, nargs="?", help="the program that gives the right results, if not the same")
parser.add_argument(
    "--our-bufferization",
    action="store_true",
    help="for the reference too. Upstream's alone crashes on some programs with calls or memrefs, "
    "loses what a partial write leaves, and updates no donated argument",
)
options = parser.parse_args()
path, pipeline, reference = options.path, options.pipeline, options.reference or options.path
oracle = "bufferize,convert-linalg-to-loops" if options.our_bufferization else STOCK
module = load(path)
functions = [op for op in module.body if op.operation.name == "func.func" and not is_private(op)]
assert functions
names = [function.name.value for function in functions]
stock, rewritten = jit(reference, names, oracle), jit(path, names, pipeline)
for function in functions:
    name, frees = function.name.value, "memref.alloc" not in str(function) or "memref.dealloc" in str(function)
    before, after = stock[name], rewritten[name]
    for number in range(4):
        rng = np.random.default_rng(number)
        arguments = [
            (number % 2 if p.type == "i1" else number + 1)
            if p.shape is None
            else rng.uniform(1, 9, [n or number + 2 for n in p.shape]).astype(p.dtype)
            for p in before._signature.arguments
        ]
        theirs, ours = copy.deepcopy(arguments), copy.deepcopy(arguments)
        expected, got = (r if isinstance(r, tuple) else (r,) * (r is not None) for r in (before(*theirs), after(*ours)))
        for a, b in zip([*got, *ours], [*expected, *theirs], strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-4, err_msg=name)
        assert not frees or before.last_call.leaked_bytes or not after.last_call.leaked_bytes, f"@{name} leaks"
