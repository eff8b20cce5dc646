"""Time a call beside stock MLIR, IREE and PyTorch."""

import argparse
import contextlib
import os
import subprocess
import sys
from unittest import mock

import llvmlite.binding as llvm
import models

from bufplan.runtime import jit
from bufplan.runtime.jit import generator

STOCK = (
    "one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},"
    "buffer-deallocation-pipeline,convert-linalg-to-loops"
)
TIMED = ("resnet18", "mobilenet_v2", "bert", "gpt2")
"""As in `architectures`, whose import would bring PyTorch's threads into this process."""


def at_o1(text, target, exported):
    machine, module = target.machine(), llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    return module


def time_peer(peer, folder):
    """Runs in a process of its own."""
    if peer == "torch":
        import architectures
        import torch

        torch.set_num_threads(1)
        model, (shape, dtype) = architectures.TIMED[folder.name]()
        with torch.inference_mode():
            return models.race([model.eval()], [torch.ones(shape, dtype=getattr(torch, dtype))])[0]
    import iree.compiler
    import iree.runtime

    times = []
    for level in ("O0", "O3"):  # IREE's default, and its best where that compiles.
        flags = ["--iree-llvmcpu-target-cpu=host", f"--iree-opt-level={level}"]
        with contextlib.suppress(iree.compiler.CompilerToolError):
            code = iree.compiler.compile_file(
                str(folder / "model.mlir"), target_backends=["llvm-cpu"], extra_args=flags
            )
            module = iree.runtime.load_vm_flatbuffer(code, driver="local-sync")
            arguments = [iree.runtime.asdevicearray(module._context.config.device, a) for a in models.inputs(folder)]
            times += models.race([module.main], arguments)
    return min(times)


def peer_cell(peer, folder):
    command = [sys.executable, __file__, folder.name, "--models", folder.parent, "--time-peer", peer]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return f"{1000 * float(done.stdout):.1f}" if done.returncode == 0 else f"{models.NOT_RUN}: {peer} fails on it"


def build(folder, pipeline, arguments):
    function = jit(folder / "model.mlir", pipeline=pipeline)
    assert models.error(folder, function(*arguments)) <= 1e-4
    return function


def against_peers(folders):
    models.header("Model", "bufplan, ms", "Stock, ms", "IREE, ms", "PyTorch, ms")
    rows = []
    for folder in folders:
        arguments = models.inputs(folder)
        ours = build(folder, "bufplan-optimize", arguments)
        with mock.patch.object(generator, "optimize", at_o1):
            stock = build(folder, STOCK, arguments)
        rows.append([1000 * models.race([ours], arguments)[0], 1000 * models.race([stock], arguments, 0)[0]])
        compared = folder.name in TIMED
        peers = (peer_cell(peer, folder) if compared else "" for peer in ("iree", "torch"))
        models.row(folder.name, *(f"{cell:.1f}" for cell in rows[-1]), *peers)
    models.row("geometric mean", *(f"{models.geomean(column):.1f}" for column in zip(*rows)), "", "")


def main():
    parser = models.parser(__doc__)
    parser.add_argument("--time-peer", dest="peer", help=argparse.SUPPRESS)
    folders = models.folders(options := parser.parse_args())
    if options.peer:
        print(time_peer(options.peer, folders[0]))
    else:
        against_peers(folders)


if __name__ == "__main__":
    main()
