"""On an ONNX Pad that wraps, the converter never ends, and lives on when we are killed; it should give the result, or BufplanError."""

import os
import signal
from pathlib import Path

import numpy as np
import onnx

from bufplan.dialect import BufplanError
from bufplan.runtime import jit

onnx.save(
    onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["" : 19]>
ring (int32[1, 3, 4, 5] x) => (int32[1, 3, 6, 7] y) <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
  y = Pad <mode = "wrap"> (x, pads)
}"""),
    "ring.onnx",
)
os.setpgid(0, 0)  # So that the alarm ends the converter too, and nothing else.
signal.signal(signal.SIGALRM, lambda *_: os.killpg(0, signal.SIGKILL))
signal.alarm(30)
x = np.arange(60, dtype=np.int32).reshape(1, 3, 4, 5)
try:
    np.testing.assert_array_equal(jit(Path("ring.onnx"))(x), np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], "wrap"))
except BufplanError as error:
    print(error)
