"""Optimizes ResNet-18, runs it, checks it against PyTorch's output, and prints the saving."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

model = Path(__file__).parent / "models" / "resnet18"
specs = json.loads((model / "inputs.json").read_text())["args"]
arrays = [
    np.random.default_rng(i).uniform(s["low"], s["high"], s["shape"]).astype(s["dtype"]) for i, s in enumerate(specs)
]
with tempfile.TemporaryDirectory() as folder:
    np.savez(inputs := Path(folder, "inputs.npz"), *arrays)
    run = Path(sys.executable).with_name("bufplan-run")
    sys.exit(
        subprocess.call(
            [run, model / "model.mlir", "--input", inputs, "--expect", model / "expected.npz", "--repeat", "5"]
        )
    )
