// The tile size is a value, not an attribute.
// RUN: bufplan-opt %s --bufplan-optimize -o /dev/null
// RUN: bufplan-run %s --input '[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15]' --expect '[[0,1,2,3,4,5,6,7],[8,9,10,11,12,13,14,15]]'

func.func @main(%a: tensor<16xi32>) -> tensor<?x?xi32> {
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %e = tensor.empty(%c2, %c8) : tensor<?x?xi32>
  %p = linalg.pack %a inner_dims_pos = [0] inner_tiles = [%c8] into %e : tensor<16xi32> -> tensor<?x?xi32>
  return %p : tensor<?x?xi32>
}
