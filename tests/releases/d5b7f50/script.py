"""Uses what this release's manual shows, and the one before did not."""

from pathlib import Path

import numpy as np

from bufplan.analysis import register_colorer
from bufplan.dialect import OpSemantics, declare_op
from bufplan.runtime import jit

TEXT = """
func.func @step(%state: tensor<?xf32>) -> tensor<?xf32> {
  %new = arith.addf %state, %state : tensor<?xf32>
  return %new : tensor<?xf32>
}
func.func @square(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.mulf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""

declare_op("old.window", OpSemantics(aliases={0: [0]}), view="part")
register_colorer("by-rank")(lambda buffer: buffer.type.rank)

entries = jit(TEXT, ["step", "square"], max_shapes={0: (8,)}, threads=2)
assert entries["square"](entries["step"](np.ones(3, np.float32))).tolist() == [4, 4, 4]

assert jit(TEXT, "step", shapes={0: (4,)}, donate=[0])(np.ones(4, np.float32)).tolist() == [2, 2, 2, 2]

main = jit(Path(__file__).parent / "program.mlir", pipeline="bufplan-optimize{ordering=dependency colorer=by-rank}")
assert main(np.ones((4, 8), np.float32))[3, 3] == 256
