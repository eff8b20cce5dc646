"""bufplan beside onnxruntime, on one thread and on two. Both get one PyTorch model, with constant weights."""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import architectures
import models
import numpy as np
import onnxruntime
import torch
from export import first_result
from torch_mlir import fx

from bufplan.runtime import jit

THREADS = (1, 2)
_SETTLE = 0.3  # Seconds for the threads of one runtime to stop spinning, before the other has its turn.


class FirstResult(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return first_result(self.model, x)


def export(name, folder):
    """Writes model.onnx and model.mlir. Returns an input, and PyTorch's result for it."""
    torch.manual_seed(0)
    model, (shape, dtype) = architectures.TIMED[name]()
    for module in model.modules():
        module._non_persistent_buffers_set.clear()  # torch-mlir's importer does not find the others.
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    x = torch.rand(shape) if dtype == "float32" else torch.randint(2048, shape)
    with torch.no_grad():
        model.train()(x)  # Untrained statistics would let the activations shrink to subnormals.
        model = FirstResult(model).eval()
        expected = model(x).numpy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model, (x,), folder / "model.onnx", input_names=["x"], verbose=False)
        (folder / "model.mlir").write_text(str(fx.export_and_import(model, x, output_type="linalg-on-tensors")))
    return x.numpy(), expected


def session(path, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    running = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda x: running.run(None, {"x": x})[0]


def best_times(functions, x, rounds=3):
    best = np.full(len(functions), np.inf)
    for _ in range(rounds):
        for i, function in enumerate(functions):
            time.sleep(_SETTLE)
            best[i] = min(best[i], models.race([function], [x], 0.5)[0])
    return best


def compare(names):
    columns = [(f"bufplan, {n}, ms", f"onnxruntime, {n}, ms", "Ratio") for n in ("one thread", "two threads")]
    models.header("Model", *(title for titles in columns for title in titles))
    ratios = []
    for name in (name for name in architectures.TIMED if not names or name in names):
        with tempfile.TemporaryDirectory() as folder:
            x, expected = export(name, Path(folder))
            ours = [jit(Path(folder, "model.mlir"), threads=n) for n in THREADS]
            theirs = [session(Path(folder, "model.onnx"), n) for n in THREADS]
        for function in (*ours, *theirs):
            assert np.abs(function(x) - expected).max() <= 1e-4 * np.abs(expected).max()
        ours, theirs = 1000 * best_times([*ours, *theirs], x).reshape(2, -1)
        ratios.append(ours / theirs)
        models.row(name, *(cell for a, b in zip(ours, theirs) for cell in (f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}")))
    models.row("geometric mean", *(cell for own in zip(*ratios) for cell in ("", "", f"{models.geomean(own):.2f}")))


if __name__ == "__main__":
    compare(sys.argv[1:])
