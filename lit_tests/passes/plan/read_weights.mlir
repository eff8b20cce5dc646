// RUN: %python -c "print(open(r'%s').read().replace('[NUMBERS' + ']', str([[float(row * 64 + i) for i in range(64)] for row in range(512)])))" > %t.mlir
// RUN: bufplan-opt %t.mlir --read-weights=memrefs=false --bufferize --read-weights | FileCheck %s --check-prefix=MAPPED
// RUN: bufplan-opt %t.mlir --page-weights --read-weights=memrefs=false --bufferize=frees=false --read-weights 2> %t.err | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t.err
// RUN: bufplan-opt %t.mlir --page-weights --bufplan-plan | FileCheck %s --check-prefix=PLAN
// RUN: %python %S/../../check_results.py %t.mlir page-weights,bufplan-optimize --our-bufferization
// RUN: %python %S/../../check_results.py %t.mlir page-weights,bufplan-reuse --our-bufferization
!w = tensor<512x64xf32>
!g = memref<512x64xf32>
#ids = affine_map<(i, j) -> (i)>
#all = affine_map<(i, j) -> (i, j)>

// MAPPED-NOT: bufplan.read
// CHECK-DAG: memref.global "private" constant @paged {{.*}} {bufplan.paged}
// CHECK-DAG: memref.global "private" constant @kept : memref<512x64xf32> = dense<"{{[0-9A-Fx]*}}">{{$}}
memref.global "private" constant @paged : !g = dense<[NUMBERS]>
memref.global "private" constant @kept : !g = dense<[NUMBERS]>

// CHECK-LABEL: @product
// CHECK: %[[W:.*]] = memref.get_global
// CHECK: "bufplan.read"(%[[W]], %[[OWN:.*]]) :
// CHECK: linalg.matvec ins(%[[OWN]],
// A band reads it panel by panel.
// PLAN-LABEL: @product
// PLAN: "bufplan.arena"() {{.*}} memref<{{[0-9]?[0-9]?[0-9]?[0-9]?[0-9]}}xi8>
// PLAN: scf.for
// PLAN: bufplan.read
func.func @product(%x: tensor<64xf32>, %start: tensor<512xf32>) -> tensor<512xf32> {
  %w = arith.constant dense<[NUMBERS]> : !w
  %y = linalg.matvec ins(%w, %x : !w, tensor<64xf32>) outs(%start : tensor<512xf32>) -> tensor<512xf32>
  return %y : tensor<512xf32>
}

// CHECK-LABEL: @rows
// CHECK: scf.for
// CHECK-NOT: scf.for
// CHECK: "bufplan.read"{{.*}} (memref<64xf32, strided<[1], offset: ?>>, memref<64xf32, strided<[1], offset: ?>>)
// CHECK: math.sqrt
func.func @rows(%ids: tensor<3xi32>, %init: tensor<3x64xf32>) -> tensor<3x64xf32> {
  %w = arith.constant dense<[NUMBERS]> : !w
  %y = linalg.generic {indexing_maps = [#ids, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xi32>) outs(%init : tensor<3x64xf32>) {
  ^bb0(%id: i32, %out: f32):
    %row = arith.index_cast %id : i32 to index
    %j = linalg.index 1 : index
    %element = tensor.extract %w[%row, %j] : !w
    %root = math.sqrt %element : f32
    linalg.yield %root : f32
  } -> tensor<3x64xf32>
  return %y : tensor<3x64xf32>
}

// The row changes along the last loop too, so these are single elements.
// CHECK-LABEL: @diagonals
// CHECK: "bufplan.read"{{.*}} (memref<f32, strided<[], offset: ?>>, memref<f32, strided<[], offset: ?>>)
func.func @diagonals(%ids: tensor<3xi32>, %init: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %w = arith.constant dense<[NUMBERS]> : !w
  %y = linalg.generic {indexing_maps = [#ids, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xi32>) outs(%init : tensor<3x4xf32>) {
  ^bb0(%id: i32, %out: f32):
    %first = arith.index_cast %id : i32 to index
    %j = linalg.index 1 : index
    %row = arith.addi %first, %j : index
    %element = tensor.extract %w[%row, %j] : !w
    linalg.yield %element : f32
  } -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// So are those of a last index that takes steps of two.
// CHECK-LABEL: @every_other
// CHECK: "bufplan.read"{{.*}} (memref<f32, strided<[], offset: ?>>, memref<f32, strided<[], offset: ?>>)
func.func @every_other(%ids: tensor<3xi32>, %init: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %w = arith.constant dense<[NUMBERS]> : !w
  %y = linalg.generic {indexing_maps = [#ids, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xi32>) outs(%init : tensor<3x4xf32>) {
  ^bb0(%id: i32, %out: f32):
    %row = arith.index_cast %id : i32 to index
    %j = linalg.index 1 : index
    %column = arith.addi %j, %j : index
    %element = tensor.extract %w[%row, %column] : !w
    linalg.yield %element : f32
  } -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// Each index comes from the sum so far, so the whole table is read.
// CHECK-LABEL: @chase
// CHECK: "bufplan.read"{{.*}} (memref<512x64xf32>, memref<512x64xf32>)
func.func @chase(%ids: tensor<3x4xi32>, %init: tensor<3xi8>) -> tensor<3xi8> {
  %w = arith.constant dense<[NUMBERS]> : !w
  %y = linalg.generic {indexing_maps = [#all, #ids], iterator_types = ["parallel", "reduction"]}
      ins(%ids : tensor<3x4xi32>) outs(%init : tensor<3xi8>) {
  ^bb0(%id: i32, %out: i8):
    %row = arith.index_castui %out : i8 to index
    %j = linalg.index 1 : index
    %element = tensor.extract %w[%row, %j] : !w
    %wide = arith.fptosi %element : f32 to i32
    %next = arith.trunci %wide : i32 to i8
    linalg.yield %next : i8
  } -> tensor<3xi8>
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @scalar_loop
// CHECK: "bufplan.read"(%{{.*}}, %[[OWN:.*]]) :
// CHECK: scf.for
// CHECK: %[[ROW:.*]] = memref.subview %[[OWN]]
// CHECK: memref.load %[[ROW]]
func.func @scalar_loop(%n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%old = %zero) -> f32 {
    %w = memref.get_global @paged : !g
    %row = memref.subview %w[%i, 0] [1, 64] [1, 1] : !g to memref<64xf32, strided<[1], offset: ?>>
    %element = memref.load %row[%n] : memref<64xf32, strided<[1], offset: ?>>
    %new = arith.addf %old, %element : f32
    scf.yield %new : f32
  }
  return %sum : f32
}

// CHECK-LABEL: @transposed_part
// CHECK: "bufplan.read"{{.*}} (memref<4x3xf32, strided<[128, 2], offset: 65>>, memref<4x3xf32>)
// CHECK: linalg.transpose
func.func @transposed_part(%into: memref<3x4xf32>) {
  %w = memref.get_global @paged : !g
  %part = memref.subview %w[1, 1] [4, 3] [2, 2] : !g to memref<4x3xf32, strided<[128, 2], offset: 65>>
  linalg.transpose ins(%part : memref<4x3xf32, strided<[128, 2], offset: 65>>) outs(%into : memref<3x4xf32>) permutation = [1, 0]
  return
}

// REMARK: remark: this weight stays in memory, since 'func.return' may keep it
// CHECK-LABEL: @returned
// CHECK-NOT: bufplan.read
func.func @returned() -> !g {
  %w = memref.get_global @kept : !g
  return %w : !g
}
