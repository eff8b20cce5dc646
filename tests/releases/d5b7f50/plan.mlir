#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d1, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1)>
module {
  func.func @main(%arg0: memref<4x8xf32> {bufplan.name = "x"}) -> (memref<4x4xf32> {bufplan.name = "y"}) {
    %0 = "bufplan.arena"() {alignment = 64 : i64, pointer_width = 64 : i64, version = 1 : i64} : () -> memref<192xi8>
    %cst = arith.constant 0.000000e+00 : f32
    %1 = "bufplan.slot"(%0) {alignment = 64 : i64, offset = 0 : i64} : (memref<192xi8>) -> memref<4x8xf32>
    linalg.square ins(%arg0 : memref<4x8xf32>) outs(%1 : memref<4x8xf32>)
    %2 = "bufplan.slot"(%0) {alignment = 64 : i64, offset = 128 : i64} : (memref<192xi8>) -> memref<4x4xf32>
    linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%2 : memref<4x4xf32>) {
    ^bb0(%out: f32):
      linalg.yield %cst : f32
    }
    linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0, %1 : memref<4x8xf32>, memref<4x8xf32>) outs(%2 : memref<4x4xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %3 = arith.mulf %in_0, %in : f32
      %4 = arith.addf %out, %3 : f32
      linalg.yield %4 : f32
    }
    %alloc = memref.alloc() {alignment = 64 : i64, bufplan.skipped = "it is returned"} : memref<4x4xf32>
    linalg.fill ins(%cst : f32) outs(%alloc : memref<4x4xf32>)
    linalg.matmul ins(%2, %2 : memref<4x4xf32>, memref<4x4xf32>) outs(%alloc : memref<4x4xf32>)
    return %alloc : memref<4x4xf32>
  }
  func.func @dynamic(%arg0: memref<?xf32>) {
    %c0 = arith.constant 0 : index
    %c-64 = arith.constant -64 : index
    %c63 = arith.constant 63 : index
    %c4 = arith.constant 4 : index
    %dim = memref.dim %arg0, %c0 : memref<?xf32>
    %0 = arith.maxsi %dim, %c0 : index
    %1 = arith.muli %0, %c4 : index
    %2 = arith.addi %1, %c63 : index
    %3 = arith.andi %2, %c-64 : index
    %4 = arith.addi %3, %3 : index
    %5 = arith.cmpi sge, %4, %c0 : index
    %6 = arith.cmpi sge, %2, %c0 : index
    %c9223372036854775807 = arith.constant 9223372036854775807 : index
    %7 = arith.cmpi eq, %c4, %c0 : index
    %c1 = arith.constant 1 : index
    %8 = arith.select %7, %c1, %c4 : index
    %9 = arith.divui %c9223372036854775807, %8 : index
    %10 = arith.cmpi sle, %0, %9 : index
    %11 = arith.andi %10, %6 : i1
    %12 = arith.andi %11, %5 : i1
    cf.assert %12, "out of memory: the temporaries for these arguments outgrow the address space"
    %13 = "bufplan.arena"(%4) {alignment = 64 : i64, pointer_width = 64 : i64, version = 1 : i64} : (index) -> memref<?xi8>
    %c0_0 = arith.constant 0 : index
    %dim_1 = memref.dim %arg0, %c0_0 : memref<?xf32>
    %14 = "bufplan.slot"(%13, %dim_1, %c0) {alignment = 64 : i64, offset = 0 : i64, shifted} : (memref<?xi8>, index, index) -> memref<?xf32>
    %15 = "bufplan.slot"(%13, %dim_1, %3) {alignment = 64 : i64, offset = 0 : i64, shifted} : (memref<?xi8>, index, index) -> memref<?xf32>
    linalg.square ins(%arg0 : memref<?xf32>) outs(%14 : memref<?xf32>)
    linalg.abs ins(%arg0 : memref<?xf32>) outs(%15 : memref<?xf32>)
    linalg.add ins(%14, %15 : memref<?xf32>, memref<?xf32>) outs(%arg0 : memref<?xf32>)
    return
  }
  func.func @bounded(%arg0: memref<?xf32> {bufplan.max_shape = array<i64: 32>}) {
    %c0 = arith.constant 0 : index
    %dim = memref.dim %arg0, %c0 : memref<?xf32>
    %c32 = arith.constant 32 : index
    %0 = arith.cmpi sle, %dim, %c32 : index
    cf.assert %0, "dimension 0 of argument 0 is above its declared bound of 32"
    %c4 = arith.constant 4 : index
    %c9223372036854775807 = arith.constant 9223372036854775807 : index
    %1 = arith.cmpi eq, %c4, %c0 : index
    %c1 = arith.constant 1 : index
    %2 = arith.select %1, %c1, %c4 : index
    %3 = arith.divui %c9223372036854775807, %2 : index
    %4 = arith.maxsi %dim, %c0 : index
    %5 = arith.cmpi sle, %4, %3 : index
    cf.assert %5, "out of memory: the temporaries for these arguments outgrow the address space"
    %6 = arith.muli %4, %c4 : index
    %c128 = arith.constant 128 : index
    %7 = arith.cmpi ule, %6, %c128 : index
    cf.assert %7, "a buffer outgrows the 128 bytes that the bounds gave it"
    %8 = "bufplan.arena"() {alignment = 64 : i64, pointer_width = 64 : i64, version = 1 : i64} : () -> memref<128xi8>
    %c0_0 = arith.constant 0 : index
    %dim_1 = memref.dim %arg0, %c0_0 : memref<?xf32>
    %9 = "bufplan.slot"(%8, %dim_1) {alignment = 64 : i64, offset = 0 : i64, reserved = 128 : i64} : (memref<128xi8>, index) -> memref<?xf32>
    linalg.square ins(%arg0 : memref<?xf32>) outs(%9 : memref<?xf32>)
    linalg.add ins(%9, %9 : memref<?xf32>, memref<?xf32>) outs(%arg0 : memref<?xf32>)
    return
  }
  func.func private @add_square(%arg0: memref<16xf32>, %arg1: memref<16xf32>, %arg2: memref<64xi8> {bufplan.arena = {alignment = 64 : i64, pointer_width = 64 : i64}}) {
    %0 = "bufplan.slot"(%arg2) {alignment = 64 : i64, offset = 0 : i64} : (memref<64xi8>) -> memref<16xf32>
    linalg.square ins(%arg0 : memref<16xf32>) outs(%0 : memref<16xf32>)
    linalg.add ins(%0, %arg0 : memref<16xf32>, memref<16xf32>) outs(%arg1 : memref<16xf32>)
    return
  }
  func.func @rotating(%arg0: memref<16xf32>) {
    %0 = "bufplan.arena"() {alignment = 64 : i64, pointer_width = 64 : i64, version = 1 : i64} : () -> memref<320xi8>
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %1 = "bufplan.slot"(%0) {alignment = 4 : i64, offset = 256 : i64} : (memref<320xi8>) -> memref<16xf32>
    memref.copy %arg0, %1 : memref<16xf32> to memref<16xf32>
    %2 = scf.for %arg1 = %c0 to %c2 step %c1 iter_args(%arg2 = %1) -> (memref<16xf32>) {
      %intptr = memref.extract_aligned_pointer_as_index %arg2 : memref<16xf32> -> index
      %3 = "bufplan.slot"(%0, %intptr) {alignment = 64 : i64, members = array<i64: 64>, offset = 0 : i64, pool = 0 : i64} : (memref<320xi8>, index) -> memref<16xf32>
      %4 = "bufplan.slot"(%0) {alignment = 64 : i64, offset = 128 : i64} : (memref<320xi8>) -> memref<64xi8>
      func.call @add_square(%arg2, %3, %4) : (memref<16xf32>, memref<16xf32>, memref<64xi8>) -> ()
      scf.yield %3 : memref<16xf32>
    }
    memref.copy %2, %arg0 : memref<16xf32> to memref<16xf32>
    return
  }
}
