// The object links with newlib, which has no roundevenf or fmaximumf.
// RUN: bufplan-compile %s --target thumbv7em-none-eabihf --cpu cortex-m4 --out-dir .
// RUN: arm-none-eabi-gcc -O1 -nostartfiles -I. %S/bare_main.c net.o -lm -o a.elf -mcpu=cortex-m4 -mfloat-abi=hard -DIN='{[0 ... 63] = 1}'
// RUN: qemu-arm a.elf | od -An -tf4 -N4 | grep ' 15\.3817'

func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = math.roundeven %x : tensor<64xf32>
  %h = arith.truncf %a : tensor<64xf32> to tensor<64xf16>
  %h2 = arith.addf %h, %h : tensor<64xf16>
  %b = arith.extf %h2 : tensor<64xf16> to tensor<64xf32>
  %bf = arith.truncf %b : tensor<64xf32> to tensor<64xbf16>
  %bf2 = arith.mulf %bf, %bf : tensor<64xbf16>
  %c = arith.extf %bf2 : tensor<64xbf16> to tensor<64xf32>
  %i = arith.constant dense<0.0> : tensor<f32>
  %m = linalg.reduce { arith.maximumf } ins(%c : tensor<64xf32>) outs(%i : tensor<f32>) dimensions = [0]
  %e = tensor.empty() : tensor<64xf32>
  %mb = linalg.broadcast ins(%m : tensor<f32>) outs(%e : tensor<64xf32>) dimensions = [0]
  %s = math.sin %x : tensor<64xf32>
  %k = math.cos %x : tensor<64xf32>
  %ten = arith.constant dense<10.0> : tensor<64xf32>
  %p = math.powf %ten, %x : tensor<64xf32>
  %t = arith.addf %s, %k : tensor<64xf32>
  %u = arith.addf %t, %p : tensor<64xf32>
  %y = arith.addf %u, %mb : tensor<64xf32>
  return %y : tensor<64xf32>
}
