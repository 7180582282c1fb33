// RUN: shard-opt %s --shard-vjp | FileCheck %s

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>

// Only floats have cotangents and gradients, and each is placed like its primal.
// CHECK-LABEL: func @signature(
// CHECK-SAME:    %[[G:[^:]*]]: tensor<4xf32> {shard.adjoint_of = 1 : i64, shard.sharding = #shard.sharding<@m, [replicate]>})
// CHECK-SAME:    tensor<4xf32> {shard.adjoint_of = 0 : i64, shard.sharding = #shard.sharding<@m, [replicate]>},
// CHECK-SAME:    tensor<6xf64> {shard.adjoint_of = 3 : i64, shard.sharding = #shard.sharding<@m, [shard(0)]>})
// CHECK:         %[[ZEROS:.*]] = linalg.fill
// CHECK-NEXT:    return %arg1, %arg0, %[[G]], %[[ZEROS]] :
func.func @signature(
    %pending: tensor<4xf32> {shard.sharding = #shard.sharding<@m, [partial(sum)]>},
    %index: tensor<3xi64>, %frozen: tensor<5xf32> {shard.no_gradient},
    %unused: tensor<6xf64> {shard.sharding = #shard.sharding<@m, [shard(0, sizes = ?)]>, shard.invariant})
    -> (tensor<3xi64>, tensor<4xf32> {shard.sharding = #shard.sharding<@m, [partial(sum)]>}) {
  return %index, %pending : tensor<3xi64>, tensor<4xf32>
}

// The adjoints of two gathers add into one table of zeros, each by its gather's index.
// CHECK-LABEL: func @gathers(
// CHECK:         %[[ZEROS:.*]] = linalg.fill
// CHECK-NEXT:    %[[SUM:.*]] = shard.index_add %[[ZEROS]][%arg1], %arg3 dim 1 :
// CHECK-NEXT:    %[[ALL:.*]] = shard.index_add %[[SUM]][%arg1], %arg2 dim 1 wrap ignore -100 :
// CHECK-NEXT:    return %{{.*}}, %{{.*}}, %[[ALL]] :
func.func @gathers(%t: tensor<4x9xf32>, %i: tensor<5xi64>) -> (tensor<4x5xf32>, tensor<4x5xf32>) {
  %a = shard.getitem %t[%i] dim 1 ignore -100 : tensor<4x9xf32>, tensor<5xi64> -> tensor<4x5xf32>
  %b = shard.index_select %t[%i] dim 1 : tensor<4x9xf32>, tensor<5xi64> -> tensor<4x5xf32>
  return %a, %b : tensor<4x5xf32>, tensor<4x5xf32>
}

// A contraction's adjoint is a contraction, and an operand whose gradient is not wanted gets none.
// CHECK-LABEL: func @contraction(
// CHECK:         linalg.matmul
// CHECK-NOT:     linalg.generic
// CHECK:         %[[ZEROS:.*]] = linalg.fill
// CHECK-NEXT:    %[[DW:.*]] = linalg.generic {{.*}} ["reduction", "parallel", "parallel"]}
// CHECK-SAME:      ins(%arg0, %arg3 : {{.*}}) outs(%[[ZEROS]] : tensor<3x5xf32>)
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      arith.mulf
// CHECK-NEXT:      arith.addf
// CHECK-NEXT:      linalg.yield
// CHECK-NEXT:    }
// CHECK-NEXT:    return %{{.*}}, %[[DW]], %arg3 :
func.func @contraction(%x: tensor<8x3xf32> {shard.no_gradient}, %w: tensor<3x5xf32>,
                       %init: tensor<8x5xf32>) -> tensor<8x5xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<8x3xf32>, tensor<3x5xf32>)
      outs(%init : tensor<8x5xf32>) -> tensor<8x5xf32>
  return %y : tensor<8x5xf32>
}

// The adjoint reads the result instead of computing it again.
// CHECK-LABEL: func @reuses_the_result(
// CHECK:         %[[Y:.*]] = linalg.exp
// CHECK:         linalg.generic {{.*}} ins(%arg1, %[[Y]] :
// CHECK-NOT:     math.exp
// CHECK:         return
func.func @reuses_the_result(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.exp ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// Ops without a rule may stand off the path.
// CHECK-LABEL: func @off_the_path(
// CHECK:         %[[DX:.*]] = arith.mulf %arg1, %generated
// CHECK-NEXT:    return %{{.*}}, %{{.*}}, %[[DX]] :
func.func @off_the_path(%x: tensor<8xf16>) -> (tensor<8xf16>, tensor<8xi16>) {
  %two = arith.constant 2.0 : f16
  %scale = tensor.generate { ^bb0(%i: index): tensor.yield %two : f16 } : tensor<8xf16>
  %y = arith.mulf %x, %scale : tensor<8xf16>
  %other = arith.bitcast %y : tensor<8xf16> to tensor<8xbf16>
  %whole = arith.fptosi %other : tensor<8xbf16> to tensor<8xi16>
  return %y, %whole : tensor<8xf16>, tensor<8xi16>
}
