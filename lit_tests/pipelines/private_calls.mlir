// JAX puts relu in a private function, which takes no more than if it were inlined.
// RUN: bufplan-report %s --memory-limit 16KiB
// RUN: %check_results bufplan-optimize --our-bufferization

#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map1 = affine_map<() -> ()>
#map2 = affine_map<(d0, d1, d2, d3) -> ()>
module @jit_cnn attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x64x64x16xf32>, %arg1: tensor<3x3x16x32xf32>) -> (tensor<1x32x32x32xf32> {jax.result_info = "result"}) {
    %0 = tensor.empty() : tensor<3x3x16x32xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg1 : tensor<3x3x16x32xf32>) outs(%0 : tensor<3x3x16x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<3x3x16x32xf32>
    %2 = tensor.empty() : tensor<1x64x64x32xf32>
    %cst = arith.constant 0.000000e+00 : f32
    %3 = linalg.fill ins(%cst : f32) outs(%2 : tensor<1x64x64x32xf32>) -> tensor<1x64x64x32xf32>
    %cst_0 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_1 = arith.constant 0.000000e+00 : f32
    %padded = tensor.pad %arg0 low[0, 1, 1, 0] high[0, 1, 1, 0] {
    ^bb0(%arg2: index, %arg3: index, %arg4: index, %arg5: index):
      tensor.yield %cst_1 : f32
    } : tensor<1x64x64x16xf32> to tensor<1x66x66x16xf32>
    %4 = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%padded, %1 : tensor<1x66x66x16xf32>, tensor<3x3x16x32xf32>) outs(%3 : tensor<1x64x64x32xf32>) -> tensor<1x64x64x32xf32>
    %5 = call @relu(%4) : (tensor<1x64x64x32xf32>) -> tensor<1x64x64x32xf32>
    %cst_2 = arith.constant dense<0xFF800000> : tensor<f32>
    %6 = tensor.empty() : tensor<f32>
    %7 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = []} ins(%cst_2 : tensor<f32>) outs(%6 : tensor<f32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<f32>
    %8 = tensor.empty() : tensor<2x2xf32>
    %9 = tensor.empty() : tensor<1x32x32x32xf32>
    %extracted = tensor.extract %7[] : tensor<f32>
    %10 = linalg.fill ins(%extracted : f32) outs(%9 : tensor<1x32x32x32xf32>) -> tensor<1x32x32x32xf32>
    %11 = linalg.pooling_nhwc_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%5, %8 : tensor<1x64x64x32xf32>, tensor<2x2xf32>) outs(%10 : tensor<1x32x32x32xf32>) -> tensor<1x32x32x32xf32>
    return %11 : tensor<1x32x32x32xf32>
  }
  func.func private @relu(%arg0: tensor<1x64x64x32xf32>) -> tensor<1x64x64x32xf32> {
    %cst = arith.constant dense<0.000000e+00> : tensor<f32>
    %0 = tensor.empty() : tensor<1x64x64x32xf32>
    %1 = linalg.generic {indexing_maps = [#map2, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst : tensor<f32>) outs(%0 : tensor<1x64x64x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x64x64x32xf32>
    %2 = tensor.empty() : tensor<1x64x64x32xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0, %1 : tensor<1x64x64x32xf32>, tensor<1x64x64x32xf32>) outs(%2 : tensor<1x64x64x32xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %4 = arith.maximumf %in, %in_0 : f32
      linalg.yield %4 : f32
    } -> tensor<1x64x64x32xf32>
    return %3 : tensor<1x64x64x32xf32>
  }
}
