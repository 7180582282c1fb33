// RUN: shard-opt %s --shard-lower-to-calls | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: shard-opt %s --shard-lower-to-calls=device=cuda | FileCheck %s --check-prefixes=CHECK,CUDA

// CHECK: module attributes {shard.sites = ["lookup.mlir:3:8"]}
shard.mesh @m [x = 2]

// CHECK-LABEL: func @check(
// CHECK-NEXT: shard.call check(%arg0) <wrap = 1, extent = 9>
func.func @check(%faults: tensor<4xi64>) attributes {shard.per_rank = @m, shard.rank = 1} {
  shard.check %faults extent 9 wrap : tensor<4xi64> loc("lookup.mlir":3:8)
  return
}

// One call takes the rows and deals them out, by the bounds 0, 3, 5.
// CHECK-LABEL: func @serve(
// CHECK-NOT: shard.call
// CHECK: shard.call serve(%arg0, %arg1, %0, %1) <outer = 1, rows = 4, count = 5, rowBytes = 12, slotBytes = 4, type = 7> tables [0, 3, 5]
// CHECK-NOT: shard.call
func.func @serve(%t: tensor<4x3xf32>, %s: tensor<1x5xi32>) -> tensor<2x2x3xf32> attributes {shard.per_rank = @m, shard.rank = 1} {
  %rows = shard.take %t[%s] dim 0 : tensor<4x3xf32>, tensor<1x5xi32> -> tensor<1x5x3xf32>
  %r = shard.all_to_all %rows on @m[x] from 0 to 1 : tensor<1x5x3xf32> -> tensor<2x2x3xf32>
  return %r : tensor<2x2x3xf32>
}

// CHECK-LABEL: func @deliver(
// CHECK-NOT: shard.call
// CHECK: shard.call deliver(%arg0, %arg1, %0, %1)
// CHECK-NOT: shard.call
func.func @deliver(%a: tensor<2xf32>, %o: tensor<2xi32>) -> tensor<1x5xf32> attributes {shard.per_rank = @m, shard.rank = 1} {
  %rows = shard.spread %a[%o] dim 0 blocks 2 : tensor<2xf32>, tensor<2xi32> -> tensor<2x2xf32>
  %r = shard.all_to_all %rows on @m[x] from 1 sizes [3, 2] to 0 : tensor<2x2xf32> -> tensor<1x5xf32>
  return %r : tensor<1x5xf32>
}

// The table is updated in place. Only the GPU's sum needs scratch memory.
// CHECK-LABEL: func @add(
// CHECK: shard.call sort({{.*}}) <count = 64, rows = 4, slotBytes = 4>
// CHECK: shard.call accumulate(%arg0,
// CPU-SAME: tensor<0xi8>
// CUDA-SAME: tensor<{{[1-9][0-9]*}}xi8>
func.func @add(%t: tensor<4xf32>, %s: tensor<64xi32>, %a: tensor<64xf32>) -> tensor<4xf32> attributes {shard.per_rank = @m, shard.rank = 1} {
  %order = shard.sort %s on @m[x] rows [5, 4] : tensor<64xi32> -> tensor<2x64xi32>
  %r = shard.accumulate %t[%order], %a dim 0 : tensor<4xf32>, tensor<2x64xi32>, tensor<64xf32> -> tensor<4xf32>
  return %r : tensor<4xf32>
}
