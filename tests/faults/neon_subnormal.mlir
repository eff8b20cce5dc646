// --strict-fp keeps subnormals, which NEON flushes.
// RUN: bufplan-compile %s --target armv7a-none-eabihf --cpu cortex-a9 --strict-fp --out-dir .
// RUN: arm-none-eabi-gcc -O1 -nostartfiles -I. %S/bare_main.c net.o -lm -o a.elf -mcpu=cortex-a9 -mfloat-abi=hard -DIN='{1e-39f,1e-40f,1,2}'
// RUN: qemu-arm a.elf | od -An -tf4 | grep -E 'e-39'

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
