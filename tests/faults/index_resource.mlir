// The elements of a dense_resource of index have the target's width.
// RUN: bufplan-compile %s --target thumbv7em-none-eabihf --cpu cortex-m4 --out-dir .
// RUN: arm-none-eabi-gcc -O1 -nostartfiles -I. %S/bare_main.c net.o -lm -o a.elf -mcpu=cortex-m4 -mfloat-abi=hard -DIN='{10,20,30,40}'
// RUN: qemu-arm a.elf | od -An -tf4 | grep -E '40 +30 +20 +10'

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %p = arith.constant dense_resource<perm> : tensor<4xindex>
  %e = tensor.empty() : tensor<4xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%p : tensor<4xindex>) outs(%e : tensor<4xf32>) {
  ^bb0(%i: index, %o: f32):
    %v = tensor.extract %x[%i] : tensor<4xf32>
    linalg.yield %v : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}
{-# dialect_resources: { builtin: { perm: "0x080000000300000000000000020000000000000001000000000000000000000000000000" } } #-}
