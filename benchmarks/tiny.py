"""int8 models on emulated Cortex-M cores, with `--io-in-arena`: RAM and instructions beside the peers'."""

import argparse
import csv
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import downloads
import models
import numpy as np
import tiny_architectures
from tflite_micro.python.tflite_micro import runtime

BIN = Path(sys.executable).parent
RAM_END = 0x20080000
MEGAHERTZ = {"m0": 25, "m4": 25, "m7": 25, "m55": 32}
"""Of each core's board. With `-icount shift=0`, qemu lets an instruction take a nanosecond."""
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


class Run(NamedTuple):
    ram: int
    instructions: int
    code: int
    stack: int


def tflite_micro(path):
    """What it plans for activations, without its bookkeeping. It only prints that."""
    done = subprocess.run([sys.executable, "-c", _ALLOCATIONS, path], capture_output=True, text=True, check=True)
    return int(re.search(r"Arena allocation head (\d+)", done.stderr)[1])


def vela(path):
    """The SRAM of its smallest plan for an Ethos-U55, which is not run."""
    with tempfile.TemporaryDirectory() as out:
        flags = "--accelerator-config=ethos-u55-128", "--optimise=Size", f"--output-dir={out}"
        subprocess.run([BIN / "vela", path, *flags], capture_output=True, check=True)
        (summary,) = csv.DictReader(next(Path(out).glob("*summary*.csv")).read_text().splitlines())
    return round(1024 * float(summary["sram_memory_used"]))


def sample_and_result(path):
    """As bytes. The result is tflite-micro's."""
    interpreter = runtime.Interpreter.from_file(path, arena_size=1 << 24)
    details = interpreter.get_input_details(0)
    sample = np.random.default_rng(0).integers(-128, 128, details["shape"]).astype(details["dtype"])
    interpreter.set_input(sample, 0)
    interpreter.invoke()
    return sample.tobytes(), [*interpreter.get_output(0).tobytes()]


def run(path, core):
    sample, expected = sample_and_result(path)
    with tempfile.TemporaryDirectory() as out:
        Path(out, "sample").write_bytes(sample)
        flags = f"-icount shift=0 -device loader,file={out}/sample,addr={RAM_END - len(sample)},force-raw=on"
        settings = [f"MODEL={path}", f"CORE={core}", f"OUT={out}", f"COMPILE={BIN / 'bufplan-compile'}"]
        settings += f"MAIN={Path(__file__).resolve().with_name('firmware.c')}", f"QEMU_FLAGS={flags}"
        command = ["make", "-s", "-C", models.ROOT / "examples" / "cortex_m", *settings]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{path.stem} on an {core}: {done.stdout}{done.stderr}"
    assert [*map(int, re.search("output:(.*)", done.stdout)[1].split())] == expected, (
        f"{path.stem} is wrong on an {core}"
    )
    told = {name: int(number.replace(",", "")) for name, number in re.findall(r"(\w+): ([\d,]*\d)", done.stdout)}
    return Run(
        told["arena"] + told.get("data", 0), told["ticks"] * 1000 // MEGAHERTZ[core], told["code"], told["stack"]
    )


def file_of(name):
    if missing := [tool for tool in ("make", "arm-none-eabi-gcc", "qemu-system-arm") if not shutil.which(tool)]:
        raise models.Unavailable(f"needs {', '.join(missing)}")
    if name in downloads.TINY:
        return downloads.TINY[name].fetch(f"{name}.tflite")
    (path := models.MADE / "tiny" / f"{name}.tflite").parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(tiny_architectures.file_of(name))
    return path


def measure(cores, path):
    return (tflite_micro(path), vela(path)), {core: run(path, core) for core in cores}


def table(names, cores):
    """RAM is that on the first core, and code and stack the most on any."""
    paths, ratios, quoted = {}, [], [core for core in cores if names[0] in downloads.TINY and core in CMSIS_NN]
    counts = (
        *(f"{core.upper()}, instructions" for core in cores),
        *(f"{core.upper()} over CMSIS-NN" for core in quoted),
    )
    models.header("Model", "tflite-micro", "Vela", "bufplan", "Over the best", *counts, "Code", "Stack")
    for name in names:
        with models.unless_unavailable(name):
            paths[name] = file_of(name)
    for name, (peers, runs) in zip(paths, models.side_by_side(partial(measure, cores), paths.values())):
        ram, theirs = runs[cores[0]].ram, {core: CMSIS_NN[core].get(name) for core in quoted}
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    wanted = parser.parse_args().names
    for group, cores in ((downloads.TINY, ("m4", "m0", "m7", "m55")), (tiny_architectures.MODELS, ("m4", "m55"))):
        if names := [name for name in group if not wanted or name in wanted]:
            table(names, cores)


if __name__ == "__main__":
    main()
