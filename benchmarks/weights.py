"""Time to optimize and to compile a PyTorch model with 100 MB of embedded weights."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch_mlir import fx

from bufplan.runtime import jit

model = torch.nn.Sequential(
    *(layer for _ in range(6) for layer in (torch.nn.Linear(2048, 2048), torch.nn.ReLU()))
).eval()
x = torch.randn(8, 2048)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "model.mlir")
    path.write_text(str(fx.export_and_import(model, x, output_type="linalg-on-tensors")))
    start = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name("bufplan-opt"), path, "--bufplan-optimize", "-o", f"{folder}/out"], check=True
    )
    middle = time.perf_counter()
    main = jit(path)
    print(f"bufplan-opt: {middle - start:.1f} s; jit: {time.perf_counter() - middle:.1f} s")
torch.testing.assert_close(torch.from_numpy(main(x.numpy())), model(x))
