// Our printers give what MLIR's own libraries give, apart from addresses.
// RUN: bufplan-run %s -e entry -entry-point-result=f32 -O3 | sed 's/0x[0-9a-f]*//' > ours
// RUN: lib=$(python -c "import mlir; print(mlir.__path__[0])")/lib; bufplan-run %s --entry-point-result=f32 --shared-libs=$lib/libmlir_c_runner_utils.so,$lib/libmlir_runner_utils.so | sed 's/0x[0-9a-f]*//' > theirs
// RUN: diff ours theirs && tail -1 ours | grep -x 2.500000e+00
// RUN: ! bufplan-run %s --shared-libs=nothing.so 2> said && grep 'nothing.so: error: cannot load the library' said
// RUN: ! bufplan-run %s --entry-point-result=void 2> said && grep 'the entry returns f32, not void' said

memref.global "private" constant @cube : memref<2x2x3xf32> = dense<[[[1.0, -2.5, 1.0e9], [0.1, 0.0, 0x7F800000]], [[7.0, 8.0, 9.0], [1.0e-7, 0x7FC00000, 3.0]]]>
memref.global "private" constant @one : memref<i32> = dense<-4>
func.func private @printMemrefF32(memref<*xf32>)
func.func private @printMemrefI32(memref<*xi32>) attributes {llvm.emit_c_interface}
func.func @entry() -> f32 {
  %cube = memref.get_global @cube : memref<2x2x3xf32>
  %turned = memref.transpose %cube (i, j, k) -> (k, i, j) : memref<2x2x3xf32> to memref<3x2x2xf32, strided<[1, 6, 3]>>
  %a = memref.cast %turned : memref<3x2x2xf32, strided<[1, 6, 3]>> to memref<*xf32>
  call @printMemrefF32(%a) : (memref<*xf32>) -> ()
  %one = memref.get_global @one : memref<i32>
  %b = memref.cast %one : memref<i32> to memref<*xi32>
  call @printMemrefI32(%b) : (memref<*xi32>) -> ()
  %integers = arith.constant dense<[[1, -2], [3, 4]]> : vector<2x2xi16>
  vector.print %integers : vector<2x2xi16>
  %halves = arith.constant dense<[1.5, -0.1]> : vector<2xf16>
  vector.print %halves : vector<2xf16>
  %brain = arith.constant 0.3 : bf16
  vector.print %brain : bf16
  %index = arith.constant -1 : index
  vector.print %index : index
  vector.print str "done\n"
  %x = arith.constant 2.5 : f32
  return %x : f32
}
