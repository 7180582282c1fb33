// RUN: shard-opt %s --shard-call-products | FileCheck %s
// RUN: shard-opt %s --shard-call-products=device=cuda | FileCheck %s --check-prefix=GPU --implicit-check-not=scf.for
// RUN: shard-opt %s --shard-call-products=spares-memory | not grep shard.call

// CHECK-LABEL: func @halves(
// CHECK-COUNT-2: arith.extf
// CHECK: shard.call multiply({{.*}} rows = 32, columns = 32, depth = 32,
func.func @halves(%a: tensor<32x32xbf16>, %c: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %r = linalg.matmul ins(%a, %a : tensor<32x32xbf16>, tensor<32x32xbf16>) outs(%c : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %r : tensor<32x32xf32>
}

!images = tensor<4x34x34x64xf32>

// CHECK-LABEL: func @dense(
// CHECK-COUNT-2: scf.for
// CHECK: shard.call multiply({{.*}} rows = 128, columns = 16, depth = 576,
// GPU: shard.call multiply({{.*}} rows = 4096, columns = 16, depth = 576,
func.func @dense(%x: !images, %w: tensor<3x3x64x16xf32>, %y: tensor<4x32x32x16xf32>) -> tensor<4x32x32x16xf32> {
  %r = linalg.conv_2d_nhwc_hwcf ins(%x, %w : !images, tensor<3x3x64x16xf32>)
      outs(%y : tensor<4x32x32x16xf32>) -> tensor<4x32x32x16xf32>
  return %r : tensor<4x32x32x16xf32>
}

// CHECK-LABEL: func @depthwise(
// CHECK-NEXT: linalg.depthwise_conv_2d_nhwc_hwc
func.func @depthwise(%x: !images, %w: tensor<3x3x64xf32>, %y: tensor<4x32x32x64xf32>) -> tensor<4x32x32x64xf32> {
  %r = linalg.depthwise_conv_2d_nhwc_hwc ins(%x, %w : !images, tensor<3x3x64xf32>)
      outs(%y : tensor<4x32x32x64xf32>) -> tensor<4x32x32x64xf32>
  return %r : tensor<4x32x32x64xf32>
}
