// A function may be named like one of libm that it calls.
// RUN: bufplan-run %s -e erf --input 1 --expect '[0.8427008,0.8427008,0.8427008,0.8427008,0.8427008]'

func.func @erf(%a: tensor<5xf64>) -> tensor<5xf64> {
  %r = math.erf %a : tensor<5xf64>
  return %r : tensor<5xf64>
}
