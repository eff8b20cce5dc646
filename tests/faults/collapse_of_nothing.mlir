// Upstream's bufferization gives the collapse of a zero and a dynamic size a type that its own verifier refuses.
// RUN: bufplan-run %s --random-inputs | grep -F "result 0: float32[0, 8] []"
// RUN: bufplan-opt %s --bufferize | grep -c collapse_shape | grep -x 0

func.func @main(%x: tensor<?x0x?xf32>) -> tensor<?x?xf32> {
  %rows = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x0x?xf32> into tensor<?x?xf32>
  return %rows : tensor<?x?xf32>
}
