// With a hard-float triple and no --cpu, libm's arguments go in FPU registers.
// RUN: bufplan-compile %s --target thumbv7em-none-eabihf --out-dir .
// RUN: arm-none-eabi-gcc -O1 -nostartfiles -I. %S/bare_main.c net.o -lm -o a.elf -mcpu=cortex-m4 -mfloat-abi=hard -DIN='{1,2.718281828f,10,100}'
// RUN: qemu-arm a.elf | od -An -tf4 | grep -E ' 2\.30258'

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.log %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
