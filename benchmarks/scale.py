"""Time and memory of a pipeline on each shape of `shapes.py`, at three sizes."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import models
from shapes import SHAPES

from bufplan.importers.source import load
from bufplan.pipelines.manager import run_pipeline


def seconds(shape, ops, pipeline):
    text, start = SHAPES[shape](ops), time.perf_counter()
    module = load(text)
    run_pipeline(module.operation, pipeline)
    return time.perf_counter() - start


def measure(shape, sizes, pipeline):
    """The first run, which is not counted, loads the passes."""
    times = [seconds(shape, ops, pipeline) for ops in (50, *sizes)][1:]
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--pipeline", default="bufplan-optimize")
    parser.add_argument("--sizes", type=int, nargs=3, default=[500, 5000, 100_000])
    options = parser.parse_args()
    small, medium, large = (f"{ops:,} ops, s" for ops in options.sizes)
    models.header("Shape", small, medium, "Ratio", large, "Peak MiB")
    for shape in options.shapes:
        with ProcessPoolExecutor(1) as process:
            (small, medium, large), memory = process.submit(measure, shape, options.sizes, options.pipeline).result()
        models.row(shape, f"{small:.2f}", f"{medium:.1f}", f"{medium / small:.1f}", f"{large:.0f}", f"{memory:,.0f}")


if __name__ == "__main__":
    main()
