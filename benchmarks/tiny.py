"""Quantized models on emulated microcontrollers, with `--io-in-arena`: RAM and instructions beside the peers'."""

import argparse
import csv
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import boards
import downloads
import float_ends
import models
import tiny_architectures

WITH_FLOAT_ENDS = {"mcunet_vww_floats": "mcunet_vww"}
"""That is how it is published. The other rows have bytes at both ends, as the counts of CMSIS-NN do."""
STREAMED = "vww", "mcunet_vww", *WITH_FLOAT_ENDS, "mobilenet_v2", "large_image"
CMSIS_NN = {
    "m4": {"ad": 579_520, "kws": 7_844_800, "resnet8": 29_871_200, "vww": 24_711_520, "mcunet_vww": 48_075_000},
    "m55": {"kws": 1_784_781, "resnet8": 4_808_375, "vww": 6_424_093, "mcunet_vww": 11_238_625},
}
"""Quoted, since no package has it: the instructions of direct calls of CMSIS-NN 99f736a, built by gcc 12.2 at -O3."""
_ALLOCATIONS = """
import sys
from tflite_micro.python.tflite_micro import runtime
runtime.Interpreter.from_file(sys.argv[1], arena_size=1 << 24).print_allocations()
"""


def tflite_micro(path):
    """The head is what it plans for activations; the total has its state and bookkeeping too. It only prints them."""
    done = subprocess.run([sys.executable, "-c", _ALLOCATIONS, path], capture_output=True, text=True, check=True)
    return [int(re.search(rf"Arena allocation {part} (\d+)", done.stderr)[1]) for part in ("head", "total")]


def vela(path):
    """The SRAM of its smallest plan for an Ethos-U55, which is not run."""
    with tempfile.TemporaryDirectory() as out:
        flags = "--accelerator-config=ethos-u55-128", "--optimise=Size", f"--output-dir={out}"
        subprocess.run([boards.BIN / "vela", path, *flags], capture_output=True, check=True)
        (summary,) = csv.DictReader(next(Path(out).glob("*summary*.csv")).read_text().splitlines())
    return round(1024 * float(summary["sram_memory_used"]))


def _bytes_of(name):
    if name in WITH_FLOAT_ENDS:
        return float_ends.added(_bytes_of(WITH_FLOAT_ENDS[name]))
    if name in downloads.TINY:
        return float_ends.removed(downloads.TINY[name].fetch(f"{name}.tflite").read_bytes())
    if name in downloads.AUDIO_AND_SEQUENCES:
        return downloads.AUDIO_AND_SEQUENCES[name].fetch(f"{name}.tflite").read_bytes()
    return tiny_architectures.file_of(name)


def file_of(name):
    if missing := boards.missing_tools("m4") + boards.missing_tools("rv32imc"):
        raise models.Unavailable(f"needs {', '.join(missing)}")
    (path := models.MADE / "tiny" / f"{name}.tflite").parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_bytes_of(name))
    return path


def measured(function, names):
    """Each name with what the function gives for its file."""
    paths = {}
    for name in names:
        with models.unless_unavailable(name):
            paths[name] = file_of(name)
    return zip(paths, models.side_by_side(function, paths.values()))


def measure(cores, path):
    return (tflite_micro(path)[0], vela(path)), {core: boards.run(path, core) for core in cores}


def table(names, cores):
    """RAM is that on the first core, and code and stack the most on any."""
    ratios, quoted = [], [core for core in cores if names[0] in downloads.TINY and core in CMSIS_NN]
    counts = (
        *(f"{core.upper()}, instructions" for core in cores),
        *(f"{core.upper()} over CMSIS-NN" for core in quoted),
    )
    models.header("Model", "tflite-micro", "Vela", "bufplan", "Over the best", *counts, "Code", "Stack")
    for name, (peers, runs) in measured(partial(measure, cores), names):
        ram, theirs = runs[cores[0]].arena, {core: CMSIS_NN[core].get(name) for core in quoted}
        ratios.append(
            [ram / min(peers), *(count and runs[core].instructions / count for core, count in theirs.items())]
        )
        memory, *times = (f"{ratio:.2f}" if ratio else "" for ratio in ratios[-1])
        sizes, counts = (f"{size:,}" for size in (*peers, ram)), (f"{own.instructions:,}" for own in runs.values())
        most = max(own.code for own in runs.values()), max(own.stack for own in runs.values())
        models.row(name, *sizes, memory, *counts, *times, *(f"{size:,}" for size in most))
    if ratios:
        memory, *times = (
            f"{models.geomean(filter(None, column)):.2f}" if any(column) else "" for column in zip(*ratios)
        )
        models.row("geometric mean", "", "", "", memory, *[""] * len(cores), *times, "", "")


def measure_sequence(path):
    return *tflite_micro(path), boards.run(path, "m4", calls=boards.CALLS_WITH_STATE)


def table_of_sequences(names):
    columns = "tflite-micro, head", "Whole arena", "Arena", "State", "Stack", "All three over the whole arena"
    models.header("Model", *columns, "M4, instructions", "Code")
    for name, (head, total, run) in measured(measure_sequence, names):
        sizes = (f"{size:,}" for size in (head, total, run.arena, run.state, run.stack))
        share = (run.arena + run.state + run.stack) / total
        models.row(name, *sizes, f"{share:.2f}", f"{run.instructions:,}", f"{run.code:,}")


def measure_stream(path):
    return [boards.run(path, "m4", options) for options in ("", "--stream 0")]


def table_of_streams(names):
    models.header("Model", "Input in the arena", "With `--stream 0`", "Instructions, over those without")
    for name, (whole, streamed) in measured(measure_stream, names):
        models.row(name, f"{whole.arena:,}", f"{streamed.arena:,}", f"{streamed.instructions / whole.instructions:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    wanted = parser.parse_args().names
    for group, show in (
        (downloads.TINY, partial(table, cores=("m4", "m0", "m7", "m55", "rv32imc"))),
        (WITH_FLOAT_ENDS, partial(table, cores=("m4",))),
        (tiny_architectures.MODELS, partial(table, cores=("m4", "m55"))),
        (downloads.AUDIO_AND_SEQUENCES, table_of_sequences),
        (STREAMED, table_of_streams),
    ):
        if names := [name for name in group if not wanted or name in wanted]:
            show(names)


if __name__ == "__main__":
    main()
