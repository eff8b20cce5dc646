// RUN: bufplan-opt %s --check-shapes | FileCheck %s
// RUN: %check_results check-shapes
!t = tensor<?xf32>

// One check, ahead of the first write, serves both ops.
// CHECK-LABEL: @on_entry
// CHECK-NOT: linalg
// CHECK: cf.assert {{.*}} needs dimension 0 of argument 0 and dimension 0 of argument 1 to agree
// CHECK-NOT: cf.assert
func.func @on_entry(%a: memref<?xf32>, %b: memref<?xf32>, %x: f32) {
  linalg.fill ins(%x : f32) outs(%a : memref<?xf32>)
  linalg.exp ins(%a : memref<?xf32>) outs(%b : memref<?xf32>)
  linalg.exp ins(%a : memref<?xf32>) outs(%b : memref<?xf32>)
  return
}

// CHECK-LABEL: @agree_by_construction
// CHECK-NOT: cf.assert
func.func @agree_by_construction(%a: !t) -> !t {
  %b = math.exp %a : !t
  %c = arith.addf %a, %b : !t
  return %c : !t
}

// CHECK-LABEL: @only_where_it_runs
// CHECK-NOT: cf.assert
// CHECK: scf.if
// CHECK: cf.assert
func.func @only_where_it_runs(%a: !t, %b: !t, %c: i1) -> !t {
  %r = scf.if %c -> !t {
    %sum = arith.addf %a, %b : !t
    scf.yield %sum : !t
  } else {
    scf.yield %a : !t
  }
  return %r : !t
}

// CHECK-LABEL: @after_the_programs_own
// CHECK: cf.assert {{.*}} "mine"
// CHECK: cf.assert {{.*}} to agree
func.func @after_the_programs_own(%a: !t, %b: !t, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %ok = arith.cmpi sgt, %n, %c0 : index
  cf.assert %ok, "mine"
  %sum = arith.addf %a, %b : !t
  return %sum : !t
}
