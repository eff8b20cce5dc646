"""Each model NAME_dynamic beside its static twin NAME, without a bound and with one; and a step of each NAME_decode."""

import argparse
import time

import models
import numpy as np

from bufplan.runtime import jit

ROOM = 1.024  # Of the bound over the length, as 1,024 tokens are over 1,000.


def decode_step(folder):
    step, arguments = jit(folder / "model.mlir", donate=True), models.inputs(folder)
    results = step(*arguments)
    assert models.error(folder, results) <= 1e-4
    new = sum(result.nbytes for result in results if not any(np.shares_memory(result, a) for a in arguments))
    print(f"\n{folder.name}: {step.last_call.peak_bytes:,} bytes of arena, and {new:,} of new results")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--models", default=models.SHARED / "long")
    options = parser.parse_args()
    models.header("Model", "Length", "Bytes", "Over static", "ms", "Over static", "Source to callable, s")
    for static in models.folders(options.models, options.names):
        if not (dynamic := static.with_name(f"{static.name}_dynamic")).exists():
            continue
        arguments = models.inputs(static)
        batch, length = arguments[0].shape
        bound = {"max_shapes": {0: (batch, int(length * ROOM))}}
        variants = {"static": (static, {}), "any": (dynamic, {}), "bounded": (dynamic, bound)}
        functions, seconds = [], []
        for folder, settings in variants.values():
            start = time.perf_counter()
            functions.append(jit(folder / "model.mlir", **settings))
            seconds.append(time.perf_counter() - start)
            assert models.error(folder, functions[-1](*arguments)) <= 1e-4
        sizes, times = [f.last_call.peak_bytes for f in functions], models.race(functions, arguments, 4)
        for kind, size, run, build in zip(variants, sizes, times, seconds):
            cells = f"{size:,}", f"{size / sizes[0]:.2f}", f"{1000 * run:.0f}", f"{run / times[0]:.2f}", f"{build:.1f}"
            models.row(static.name, kind, *cells)
    for folder in models.folders(options.models, options.names):
        if folder.name.endswith("_decode"):
            decode_step(folder)


if __name__ == "__main__":
    main()
