"""Runs a `.tflite` file on an emulated board, by examples/cortex_m, and checks each result against tflite-micro's."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

HERE, BIN = Path(__file__).resolve().parent, Path(sys.executable).parent
MEGAHERTZ = {"m0": 25, "m4": 25, "m7": 25, "m55": 32, "rv32imc": 1000}
"""Of each board's clock. With `-icount shift=0`, qemu lets an instruction take a nanosecond."""
CALLS_WITH_STATE = 40


class Run(NamedTuple):
    arena: int
    state: int
    stack: int
    code: int
    instructions: int


def tools_for(core):
    own = (
        ("riscv64-unknown-elf-gcc", "qemu-system-riscv32")
        if core == "rv32imc"
        else ("arm-none-eabi-gcc", "qemu-system-arm")
    )
    return "make", "cmake", *own


def missing_tools(core):
    return [tool for tool in tools_for(core) if not shutil.which(tool)]


def _random(details, rng):
    dtype = np.dtype(details["dtype"])
    if dtype.kind == "f":
        return rng.uniform(-1, 1, details["shape"]).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, details["shape"], dtype, endpoint=True)


def _reference(path, calls, inputs):
    """The arguments of all calls as bytes, and the result of each."""
    interpreter, rng = runtime.Interpreter.from_file(path, arena_size=1 << 24), np.random.default_rng(0)
    samples, results = calls.to_bytes(4, "little"), []
    for _ in range(calls):
        for position in range(inputs):
            interpreter.set_input(sample := _random(interpreter.get_input_details(position), rng), position)
            samples += sample.tobytes()
        interpreter.invoke()
        results.append(interpreter.get_output(0).ravel())
    return samples, results


def run(path, core, options="", calls=1):
    """With state, the calls are made again after a reset. Floats may be off by 1e-4 of the largest."""
    inputs = len(schema.Model.GetRootAs(Path(path).read_bytes()).Subgraphs(0).InputsAsNumpy())
    samples, expected = _reference(path, calls, inputs)
    with tempfile.TemporaryDirectory() as out:
        Path(out, "samples").write_bytes(samples)
        address = "0x80440000" if core == "rv32imc" else "0x20040000"
        flags = f"-icount shift=0 -device loader,file={out}/samples,addr={address},force-raw=on"
        settings = [f"MODEL={path}", f"CORE={core}", f"OUT={out}", f"COMPILE={BIN / 'bufplan-compile'}"]
        settings += f"MAIN={HERE / 'firmware.c'}", f"QEMU_FLAGS={flags}", f"OPTIONS={options}"
        done = subprocess.run(
            ["make", "-s", "-C", HERE.parent / "examples" / "cortex_m", *settings],
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert done.returncode == 0, f"{path} on {core}: {done.stdout}{done.stderr}"
    told = {name: int(number.replace(",", "")) for name, number in re.findall(r"(\w+): ([\d,]*\d)", done.stdout)}
    outputs = re.findall("output:(.*)", done.stdout)
    for printed, wanted in zip(outputs, expected * (2 if "state" in told else 1), strict=True):
        got, tolerance = np.array(printed.split(), np.uint8).view(wanted.dtype), 1e-4 * (wanted.dtype.kind == "f")
        np.testing.assert_allclose(got, wanted, 0, tolerance * np.abs(wanted).max(), err_msg=f"{path} on {core}")
    instructions = told["ticks"] * 1000 // MEGAHERTZ[core]
    return Run(told["arena"] + told.get("data", 0), told.get("state", 0), told["stack"], told["code"], instructions)
