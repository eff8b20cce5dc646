// Run-time dimensions that disagree are an error.
// RUN: ! bufplan-run %s --input '[[1,2,3]]' --input '[[1],[2]]' --input '[[0]]' 2>errors && grep -i error errors

!t = tensor<?x?xf32>
func.func @main(%a: !t, %b: !t, %c: !t) -> !t {
  %r = linalg.matmul ins(%a, %b : !t, !t) outs(%c : !t) -> !t
  return %r : !t
}
