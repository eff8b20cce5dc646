// Vector ops are lowered for a 32-bit target.
// RUN: bufplan-compile %s --target thumbv7em-none-eabihf --cpu cortex-m7 --out-dir .
// RUN: arm-none-eabi-gcc -O1 -nostartfiles -I. %S/bare_main.c net.o -lm -o a.elf -mcpu=cortex-m7 -mfloat-abi=hard -DIN='{1,2,3,4}'
// RUN: qemu-arm a.elf | od -An -tf4 | grep -E '^ +10 '

func.func @main(%x: memref<4xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %v = vector.load %x[%c0] : memref<4xf32>, vector<4xf32>
  %s = vector.reduction <add>, %v : vector<4xf32> into f32
  return %s : f32
}
