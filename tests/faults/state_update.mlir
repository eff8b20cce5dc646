// A read of the old state stays ahead of the write of the new one.
// RUN: bufplan-run %s --input true --input 3 --expect '288'

func.func @main(%flag: i1, %n: index) -> i64 {
  %k = arith.index_cast %n : index to i64
  %state = memref.alloc() : memref<8xi64>
  linalg.fill ins(%k : i64) outs(%state : memref<8xi64>)
  %old = bufferization.to_tensor %state restrict : memref<8xi64> to tensor<8xi64>
  %twice = arith.addi %old, %old : tensor<8xi64>
  %new = arith.muli %old, %old : tensor<8xi64>
  bufferization.materialize_in_destination %new in writable %state : (tensor<8xi64>, memref<8xi64>) -> ()
  %out = arith.muli %twice, %twice : tensor<8xi64>
  %c = tensor.empty() : tensor<i64>
  %z = arith.constant 0 : i64
  %i = linalg.fill ins(%z : i64) outs(%c : tensor<i64>) -> tensor<i64>
  %s = linalg.reduce { arith.addi } ins(%out : tensor<8xi64>) outs(%i : tensor<i64>) dimensions = [0]
  %v = tensor.extract %s[] : tensor<i64>
  memref.dealloc %state : memref<8xi64>
  return %v : i64
}
