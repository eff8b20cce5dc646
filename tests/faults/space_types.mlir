// Two spellings of a memory space share an arena.
// RUN: bufplan-opt %s --bufplan-optimize -o /dev/null
// RUN: bufplan-run %s --input true --input 3 --expect 14

func.func @main(%flag: i1, %n: index) -> i64 {
  %k7 = arith.constant 7 : i64
  %a = memref.alloc() : memref<4xi64, 1 : i32>
  %b = memref.alloc() : memref<4xi64, 1>
  memref.store %k7, %a[%n] : memref<4xi64, 1 : i32>
  memref.store %k7, %b[%n] : memref<4xi64, 1>
  %x = memref.load %a[%n] : memref<4xi64, 1 : i32>
  %y = memref.load %b[%n] : memref<4xi64, 1>
  memref.dealloc %a : memref<4xi64, 1 : i32>
  memref.dealloc %b : memref<4xi64, 1>
  %v = arith.addi %x, %y : i64
  return %v : i64
}
