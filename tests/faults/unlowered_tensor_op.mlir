// A tensor op that nothing bufferizes is not counted as 0 bytes.
// RUN: ! bufplan-report %s --allow-unregistered-dialect --memory-limit 1 2>errors && grep mine.smooth errors

func.func @main(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %a = "mine.smooth"(%x) : (tensor<1024xf32>) -> tensor<1024xf32>
  %b = "mine.smooth"(%a) : (tensor<1024xf32>) -> tensor<1024xf32>
  return %b : tensor<1024xf32>
}
