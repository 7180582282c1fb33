// The ops of routes parse again, from text, from the generic form and from bytecode.
// RUN: shard-opt %s | shard-opt | FileCheck %s
// RUN: shard-opt %s --mlir-print-op-generic | shard-opt | FileCheck %s
// RUN: shard-opt %s --emit-bytecode | shard-opt | FileCheck %s

shard.mesh @m [x = 2]

// CHECK-LABEL: func @bucketed(
func.func @bucketed(%t: tensor<5xf32>, %i: tensor<3xi64>, %a: tensor<3xf32>) attributes {shard.per_rank = @m} {
  // CHECK-NEXT: shard.bucket %arg1 on @m[x] rows [5, 5] requests [3, 3] capacities [2, 1] ignore -1 :
  %p, %b, %f = shard.bucket %i on @m[x] rows [5, 5] requests [3, 3] capacities [2, 1] ignore -1 : tensor<3xi64> -> tensor<3xi32>, tensor<?xi8>, tensor<4xi64>
  // CHECK-NEXT: shard.check_capacity %buckets :
  shard.check_capacity %b : tensor<?xi8>
  // CHECK-NEXT: shard.ask %buckets :
  %k = shard.ask %b : tensor<?xi8> -> tensor<?xi8>
  // CHECK-NEXT: shard.fetch %arg0[%places], %buckets, %0 dim 0 wrap :
  %r = shard.fetch %t[%p], %b, %k dim 0 wrap : tensor<5xf32>, tensor<3xi32>, tensor<?xi8>, tensor<?xi8> -> tensor<3xf32>
  // CHECK-NEXT: shard.arrange %places, %buckets, %0 wrap widens :
  %g = shard.arrange %p, %b, %k wrap widens : tensor<3xi32>, tensor<?xi8>, tensor<?xi8> -> tensor<?xi8>
  // CHECK-NEXT: shard.push %arg0[%buckets, %2], %arg2 dim 0 widen :
  %s = shard.push %t[%b, %g], %a dim 0 widen : tensor<5xf32>, tensor<?xi8>, tensor<?xi8>, tensor<3xf32> -> tensor<5xf32>
  return
}

// CHECK-LABEL: func @planned(
func.func @planned(%t: tensor<5xf32>, %i: tensor<3xi64>, %a: tensor<3xf32>) attributes {shard.per_rank = @m} {
  // CHECK-NEXT: shard.plan %arg1 on @m[x] rows [5, 5] requests [3, 3] ignore 0 :
  %p, %f = shard.plan %i on @m[x] rows [5, 5] requests [3, 3] ignore 0 : tensor<3xi64> -> tensor<3xi32>, tensor<4xi64>
  // CHECK-NEXT: shard.planned_fetch %arg0[%places] dim 0 wrap :
  %r = shard.planned_fetch %t[%p] dim 0 wrap : tensor<5xf32>, tensor<3xi32> -> tensor<3xf32>
  // CHECK-NEXT: shard.planned_push %arg0[%places], %arg2 dim 0 wrap widen :
  %s = shard.planned_push %t[%p], %a dim 0 wrap widen : tensor<5xf32>, tensor<3xi32>, tensor<3xf32> -> tensor<5xf32>
  return
}

// CHECK-LABEL: func @direct(
func.func @direct(%t: tensor<5xf32>, %i: tensor<3xi64>, %a: tensor<3xf32>) attributes {shard.per_rank = @m} {
  // CHECK-NEXT: shard.peer_take %arg0[%arg1] on @m[x] dim 0 rows [5, 5] wrap staged :
  %r = shard.peer_take %t[%i] on @m[x] dim 0 rows [5, 5] wrap staged : tensor<5xf32>, tensor<3xi64> -> tensor<3xf32>
  // CHECK-NEXT: shard.sort %arg1 rows [10] :
  %o = shard.sort %i rows [10] : tensor<3xi64> -> tensor<2x3xi64>
  // CHECK-NEXT: shard.peer_add %arg0[%1], %arg2 on @m[x] dim 0 rows [5, 5] requests [3, 3] widen staged :
  %s = shard.peer_add %t[%o], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] widen staged : tensor<5xf32>, tensor<2x3xi64>, tensor<3xf32> -> tensor<5xf32>
  return
}
