// Each trip holds one small heap buffer, whose size comes from data. The result is the number of trips.
func.func @main(%trips: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %total = scf.for %i = %c0 to %trips step %c1 iter_args(%sum = %c0) -> index {
    %last = arith.remui %sum, %c7 : index
    %size = arith.addi %last, %c1 : index
    %scratch = memref.alloc(%size) : memref<?xindex>
    linalg.fill ins(%c1 : index) outs(%scratch : memref<?xindex>)
    %one = memref.load %scratch[%last] : memref<?xindex>
    memref.dealloc %scratch : memref<?xindex>
    %next = arith.addi %sum, %one : index
    scf.yield %next : index
  }
  return %total : index
}
