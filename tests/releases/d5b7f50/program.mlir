// The source of the stored files. Each function has a plan of another kind.
!row = memref<16xf32>

func.func @main(%x: tensor<4x8xf32> {bufplan.name = "x"}) -> (tensor<4x4xf32> {bufplan.name = "y"}) {
  %zero = arith.constant 0.0 : f32
  %wide = tensor.empty() : tensor<4x8xf32>
  %tall = tensor.empty() : tensor<8x4xf32>
  %small = tensor.empty() : tensor<4x4xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%small : tensor<4x4xf32>) -> tensor<4x4xf32>
  %squares = linalg.square ins(%x : tensor<4x8xf32>) outs(%wide : tensor<4x8xf32>) -> tensor<4x8xf32>
  %turned = linalg.transpose ins(%x : tensor<4x8xf32>) outs(%tall : tensor<8x4xf32>) permutation = [1, 0]
  %a = linalg.matmul ins(%squares, %turned : tensor<4x8xf32>, tensor<8x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  %y = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// Shifted slots: x * x + |x|.
func.func @dynamic(%x: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %a = memref.alloc(%n) : memref<?xf32>
  %b = memref.alloc(%n) : memref<?xf32>
  linalg.square ins(%x : memref<?xf32>) outs(%a : memref<?xf32>)
  linalg.abs ins(%x : memref<?xf32>) outs(%b : memref<?xf32>)
  linalg.add ins(%a, %b : memref<?xf32>, memref<?xf32>) outs(%x : memref<?xf32>)
  return
}

// Reserved bytes: 2 * x * x.
func.func @bounded(%x: memref<?xf32> {bufplan.max_shape = array<i64: 32>}) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %a = memref.alloc(%n) : memref<?xf32>
  linalg.square ins(%x : memref<?xf32>) outs(%a : memref<?xf32>)
  linalg.add ins(%a, %a : memref<?xf32>, memref<?xf32>) outs(%x : memref<?xf32>)
  return
}

// An arena that is an argument.
func.func private @add_square(%from: !row, %to: !row) {
  %square = memref.alloc() : !row
  linalg.square ins(%from : !row) outs(%square : !row)
  linalg.add ins(%square, %from : !row, !row) outs(%to : !row)
  return
}

// A pool and a pin: x * x + x, twice over.
func.func @rotating(%x: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %first = memref.alloc() {bufplan.offset = 256} : !row
  memref.copy %x, %first : !row to !row
  %last = scf.for %i = %c0 to %c2 step %c1 iter_args(%previous = %first) -> !row {
    %next = memref.alloc() : !row
    func.call @add_square(%previous, %next) : (!row, !row) -> ()
    scf.yield %next : !row
  }
  memref.copy %last, %x : !row to !row
  return
}
