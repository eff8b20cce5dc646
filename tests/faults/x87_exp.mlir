// The rounding trick in exp holds on the x87, whose registers have excess precision.
// RUN: bufplan-compile %s --target i686-linux-gnu --out-dir .
// RUN: gcc -m32 -O1 -ffreestanding -mstackrealign -nostdlib -static -DIN='{0.3f,1,2.5f,-4}' -I. %S/bare_main.c net.o -o a.elf
// RUN: qemu-i386 a.elf | od -An -tf4 | grep ' 12\.1824'

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.exp %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
