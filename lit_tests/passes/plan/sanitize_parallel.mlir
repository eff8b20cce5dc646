// RUN: %check_results 'plan-memory,lower-plan{sanitize}'

// No trip poisons what the others write, and what is read after the loop.
func.func @written_in_parallel(%x: i32) -> i32 {
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : memref<2xi32>
  scf.forall (%i) in (2) {
    memref.store %x, %a[%i] : memref<2xi32>
  }
  %y = memref.load %a[%c1] : memref<2xi32>
  memref.dealloc %a : memref<2xi32>
  return %y : i32
}
