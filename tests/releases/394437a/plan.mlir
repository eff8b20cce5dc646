#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d1, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map4 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map5 = affine_map<(d0) -> (d0)>
module {
  func.func @main(%arg0: memref<4x8xf32> {bufplan.name = "x"}) -> (memref<4x4xf32> {bufplan.name = "y"}) {
    %0 = "bufplan.arena"() {alignment = 64 : i64, pointer_width = 64 : i64, version = 1 : i64} : () -> memref<192xi8>
    %cst = arith.constant 0.000000e+00 : f32
    %1 = "bufplan.slot"(%0) {alignment = 64 : i64, offset = 0 : i64} : (memref<192xi8>) -> memref<4x8xf32>
    linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : memref<4x8xf32>) outs(%1 : memref<4x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %3 = arith.mulf %in, %in : f32
      linalg.yield %3 : f32
    }
    %2 = "bufplan.slot"(%0) {alignment = 64 : i64, offset = 128 : i64} : (memref<192xi8>) -> memref<4x4xf32>
    linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%2 : memref<4x4xf32>) {
    ^bb0(%out: f32):
      linalg.yield %cst : f32
    }
    linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel", "reduction"]} ins(%1, %arg0 : memref<4x8xf32>, memref<4x8xf32>) outs(%2 : memref<4x4xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %3 = arith.mulf %in, %in_0 : f32
      %4 = arith.addf %out, %3 : f32
      linalg.yield %4 : f32
    }
    %alloc = memref.alloc() {alignment = 64 : i64, bufplan.skipped = "it is returned"} : memref<4x4xf32>
    linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel"]} outs(%alloc : memref<4x4xf32>) {
    ^bb0(%out: f32):
      linalg.yield %cst : f32
    }
    linalg.generic {indexing_maps = [#map1, #map4, #map3], iterator_types = ["parallel", "parallel", "reduction"]} ins(%2, %2 : memref<4x4xf32>, memref<4x4xf32>) outs(%alloc : memref<4x4xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %3 = arith.mulf %in, %in_0 : f32
      %4 = arith.addf %out, %3 : f32
      linalg.yield %4 : f32
    }
    return %alloc : memref<4x4xf32>
  }
  func.func @dynamic(%arg0: memref<?xf32>) {
    %c0 = arith.constant 0 : index
    %c-64 = arith.constant -64 : index
    %c63 = arith.constant 63 : index
    %c4 = arith.constant 4 : index
    %dim = memref.dim %arg0, %c0 : memref<?xf32>
    %0 = arith.maxsi %dim, %c0 : index
    %c1 = arith.constant 1 : index
    %1 = arith.muli %c1, %0 : index
    %2 = arith.muli %1, %c4 : index
    %3 = arith.addi %2, %c63 : index
    %4 = arith.andi %3, %c-64 : index
    %5 = arith.addi %4, %c0 : index
    %6 = arith.addi %4, %5 : index
    %7 = "bufplan.arena"(%6) {alignment = 64 : i64, pointer_width = 64 : i64, version = 1 : i64} : (index) -> memref<?xi8>
    %c0_0 = arith.constant 0 : index
    %dim_1 = memref.dim %arg0, %c0_0 : memref<?xf32>
    %8 = "bufplan.slot"(%7, %dim_1, %c0) {alignment = 64 : i64, offset = 0 : i64, shifted} : (memref<?xi8>, index, index) -> memref<?xf32>
    %9 = "bufplan.slot"(%7, %dim_1, %5) {alignment = 64 : i64, offset = 0 : i64, shifted} : (memref<?xi8>, index, index) -> memref<?xf32>
    linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel"]} ins(%arg0 : memref<?xf32>) outs(%8 : memref<?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %10 = arith.mulf %in, %in : f32
      linalg.yield %10 : f32
    }
    linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel"]} ins(%arg0 : memref<?xf32>) outs(%9 : memref<?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %10 = math.absf %in : f32
      linalg.yield %10 : f32
    }
    linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel"]} ins(%8, %9 : memref<?xf32>, memref<?xf32>) outs(%arg0 : memref<?xf32>) {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %10 = arith.addf %in, %in_2 : f32
      linalg.yield %10 : f32
    }
    return
  }
  func.func @bounded(%arg0: memref<?xf32> {bufplan.max_shape = array<i64: 32>}) {
    %c0 = arith.constant 0 : index
    %dim = memref.dim %arg0, %c0 : memref<?xf32>
    %c32 = arith.constant 32 : index
    %0 = arith.cmpi sle, %dim, %c32 : index
    cf.assert %0, "dimension 0 of argument 0 is above its declared bound of 32"
    %c4 = arith.constant 4 : index
    %1 = arith.maxsi %dim, %c0 : index
    %c1 = arith.constant 1 : index
    %2 = arith.muli %c1, %1 : index
    %3 = arith.muli %2, %c4 : index
    %c128 = arith.constant 128 : index
    %4 = arith.cmpi ule, %3, %c128 : index
    cf.assert %4, "a buffer outgrows the 128 bytes that the bounds gave it"
    %5 = "bufplan.arena"() {alignment = 64 : i64, pointer_width = 64 : i64, version = 1 : i64} : () -> memref<128xi8>
    %c0_0 = arith.constant 0 : index
    %dim_1 = memref.dim %arg0, %c0_0 : memref<?xf32>
    %6 = "bufplan.slot"(%5, %dim_1) {alignment = 64 : i64, offset = 0 : i64, reserved = 128 : i64} : (memref<128xi8>, index) -> memref<?xf32>
    linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel"]} ins(%arg0 : memref<?xf32>) outs(%6 : memref<?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %7 = arith.mulf %in, %in : f32
      linalg.yield %7 : f32
    }
    linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel"]} ins(%6 : memref<?xf32>) outs(%arg0 : memref<?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %7 = arith.addf %in, %in : f32
      linalg.yield %7 : f32
    }
    return
  }
  func.func private @add_square(%arg0: memref<16xf32>, %arg1: memref<16xf32>, %arg2: memref<64xi8> {bufplan.arena = {alignment = 64 : i64, pointer_width = 64 : i64}}) {
    %0 = "bufplan.slot"(%arg2) {alignment = 64 : i64, offset = 0 : i64} : (memref<64xi8>) -> memref<16xf32>
    linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel"]} ins(%arg0 : memref<16xf32>) outs(%0 : memref<16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %1 = arith.mulf %in, %in : f32
      linalg.yield %1 : f32
    }
    linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel"]} ins(%0, %arg0 : memref<16xf32>, memref<16xf32>) outs(%arg1 : memref<16xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %1 = arith.addf %in, %in_0 : f32
      linalg.yield %1 : f32
    }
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
