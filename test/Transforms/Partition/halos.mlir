// RUN: shard-opt %s --shard-spmd-pipeline | FileCheck %s --implicit-check-not=tensor.pad --implicit-check-not='on @m'
// RUN: shard-opt %s --shard-spmd-pipeline --shard-specialize=rank=1 --shard-lower-to-calls --shard-fuse \
// RUN:   --shard-reuse-tensors --shard-overlap-halos --shard-bufferize \
// RUN:   | FileCheck %s --check-prefix RANK --implicit-check-not=linalg.copy
// RUN: shard-opt %s --shard-spmd-pipeline=vjp | FileCheck %s --check-prefix VJP --implicit-check-not=shard.halo

shard.mesh @m [x = 3]

// CHECK-LABEL: func @causal(
// CHECK-SAME: -> (tensor<1x4x200xf32> {shard.sharding = #shard.sharding<@m, [shard(2)]>
// CHECK: shard.halo %arg0 {{.*}} shape [1, 4, 600] dims [2] steps [600] strides [1] first [-6] last [0] fill(0.000000e+00 : f32)
// CHECK-COUNT-2: linalg.generic

// The interior is computed in the output, from the input, while the halo travels.
// RANK-LABEL: func @causal(
// RANK-NOT: memref.alloc() {{.*}}x194xf32>
// RANK: shard.call halo_begin(%arg0
// RANK-NOT: memref.alloc() {{.*}}x194xf32>
// RANK: linalg.generic {{.*}} outs(%{{.*}} : memref<1x4x194xf32, strided<[800, 200, 1], offset: 6>>)
// RANK: shard.call halo_end(%arg0
// RANK: linalg.generic {{.*}} outs(%{{.*}} : memref<1x4x6xf32, strided<[800, 200, 1]>>)
// RANK-NEXT: ^bb0

// The filter's gradient shares the first halo, and the second runs the other way.
// VJP: shard.halo %arg0 {{.*}} first [-6] last [0]
// VJP: shard.halo %arg2 {{.*}} first [0] last [6]
// VJP: arith.truncf {{.*}} : tensor<1x4x200xf64> to tensor<1x4x200xf32>
func.func @causal(%x: tensor<1x4x600xf32> {shard.sharding = #shard.sharding<@m, [shard(2)]>}, %w: tensor<4x4xf32>) -> tensor<1x4x600xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<1x4x600xf32>
  %padded = tensor.pad %x low[0, 0, 6] high[0, 0, 0] {
  ^bb0(%n: index, %c: index, %i: index):
    tensor.yield %zero : f32
  } : tensor<1x4x600xf32> to tensor<1x4x606xf32>
  %y = linalg.depthwise_conv_1d_ncw_cw {dilations = dense<2> : tensor<1xi64>}
      ins(%padded, %w : tensor<1x4x606xf32>, tensor<4x4xf32>) outs(%zeros : tensor<1x4x600xf32>) -> tensor<1x4x600xf32>
  return %y : tensor<1x4x600xf32>
}
