// No op is cloned into `vector.mask`.
// RUN: bufplan-opt %s --bufplan-optimize -o /dev/null
// RUN: bufplan-run %s --input '[1,2,3,4,5,6]' --expect '[2,4,6,8,10,12]'

func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {
  %c0 = arith.constant 0 : index
  %c6 = arith.constant 6 : index
  %z = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<6xf32>
  %m = vector.create_mask %c6 : vector<8xi1>
  %v = vector.mask %m { vector.transfer_read %x[%c0], %z {in_bounds = [true]} : tensor<6xf32>, vector<8xf32> } : vector<8xi1> -> vector<8xf32>
  %w = arith.addf %v, %v : vector<8xf32>
  %r = vector.mask %m { vector.transfer_write %w, %e[%c0] {in_bounds = [true]} : vector<8xf32>, tensor<6xf32> } : vector<8xi1> -> tensor<6xf32>
  return %r : tensor<6xf32>
}
