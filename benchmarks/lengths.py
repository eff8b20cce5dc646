"""Each model NAME_dynamic beside its static twin NAME, without a bound and with one."""

import time

import models

from bufplan.runtime import jit

ROOM = 1.024  # Of the bound over the length, as 1,024 tokens are over 1,000.


def main():
    folders = models.folders(models.parser(__doc__, "decoders").parse_args())
    models.header("Model", "Length", "Bytes", "Over static", "ms", "Over static", "Source to callable, s")
    for static in folders:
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


if __name__ == "__main__":
    main()
