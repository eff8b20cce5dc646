// A masked transfer is lowered.
// RUN: bufplan-run %s --input true --input 3 --expect '21'

func.func @main(%flag: i1, %n: index) -> i64 {
  %c0 = arith.constant 0 : index
  %k7 = arith.constant 7 : i64
  %z = arith.constant 0 : i64
  %a = memref.alloc() : memref<8xi64>
  %m = vector.create_mask %n : vector<4xi1>
  linalg.fill ins(%k7 : i64) outs(%a : memref<8xi64>)
  %u = vector.mask %m { vector.transfer_read %a[%c0], %z {in_bounds = [true]} : memref<8xi64>, vector<4xi64> } : vector<4xi1> -> vector<4xi64>
  %v = vector.reduction <add>, %u : vector<4xi64> into i64
  memref.dealloc %a : memref<8xi64>
  return %v : i64
}
