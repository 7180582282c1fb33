// RUN: shard-opt %s --shard-lower-index-ops=strategy=padded | FileCheck %s --implicit-check-not=shard.all_
// RUN: shard-opt %s --shard-lower-index-ops="strategy=padded accumulator=f32" | FileCheck %s --check-prefix=F32 --implicit-check-not=widen
// F32: shard.accumulate

shard.mesh @m [x = 2]

// CHECK-LABEL: func @gather(
// CHECK-NEXT: %requests, %owners, %faults = shard.route %arg1 rows [5, 4] ignore -7 : tensor<?xi64> -> tensor<2x?xi32>,
// CHECK-NEXT: shard.check %faults extent 9 wrap
// CHECK-NEXT: %0 = shard.all_to_all %requests on @m[x] from 1 sizes [3, 0] to 0 sizes [1, 1] : tensor<2x?xi32> -> tensor<1x3xi32>
// CHECK-NEXT: %1 = shard.take %arg0[%0] dim 0 wrap :
// CHECK-NEXT: %2 = shard.all_to_all %1 on @m[x] from 0 sizes [1, 1] to 1 sizes [3, 0] : tensor<1x3x8xf32> -> tensor<2x?x8xf32>
// CHECK-NEXT: shard.pick %2[%owners] dim 0 wrap
func.func @gather(%t: tensor<?x8xf32>, %i: tensor<?xi64>) -> tensor<?x8xf32> attributes {shard.per_rank = @m} {
  %r = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 4] requests [3, 0] wrap ignore -7 : tensor<?x8xf32>, tensor<?xi64> -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// The sort is bounded by the shard's rows, not by the requests.
// CHECK-LABEL: func @add(
// CHECK: shard.check %faults extent 9 :
// CHECK-NEXT: %0 = shard.all_to_all %requests
// CHECK-NEXT: %1 = shard.spread %arg2[%owners] dim 0 blocks 2
// CHECK-NEXT: %2 = shard.all_to_all %1 on @m[x] from 1 sizes [3, 3] to 0 sizes [1, 1]
// CHECK-NEXT: %3 = shard.sort %0 on @m[x] rows [5, 4] :
// CHECK-NEXT: shard.accumulate %arg0[%3], %2 dim 0 widen
func.func @add(%t: tensor<?xf32>, %i: tensor<3xi64>, %a: tensor<3xf32>) -> tensor<?xf32> attributes {shard.per_rank = @m} {
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 4] requests [3, 3] : tensor<?xf32>, tensor<3xi64>, tensor<3xf32> -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// No request travels, and each owner adds only what falls to it.
// CHECK-LABEL: func @replicated_index(
// CHECK: shard.slice %requests
// CHECK: shard.all_gather {{.*}} : tensor<1x3xf32> -> tensor<2x3xf32>
// CHECK: shard.locate %arg1 on @m[x] rows [5, 4]
func.func @replicated_index(%t: tensor<?xf32>, %i: tensor<3xi64>) -> tensor<?xf32> attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 4] : tensor<?xf32>, tensor<3xi64> -> tensor<3xf32>
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 4] : tensor<?xf32>, tensor<3xi64>, tensor<3xf32> -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// CHECK-LABEL: func @huge_local_table(
// CHECK-NEXT: shard.locate %arg1 rows [2147483648] : tensor<3xi32> -> tensor<3xi64>,
// CHECK: shard.take {{.*}} wrap zero_filler
func.func @huge_local_table(%t: tensor<2147483648xi8>, %i: tensor<3xi32>) -> tensor<3xi8> attributes {shard.per_rank = @m} {
  %r = shard.getitem %t[%i] : tensor<2147483648xi8>, tensor<3xi32> -> tensor<3xi8>
  return %r : tensor<3xi8>
}

// CHECK-LABEL: func @open_local_table(
// CHECK-NEXT: shard.getitem
func.func @open_local_table(%t: tensor<?xi8>, %i: tensor<3xi32>) -> tensor<3xi8> attributes {shard.per_rank = @m} {
  %r = shard.getitem %t[%i] : tensor<?xi8>, tensor<3xi32> -> tensor<3xi8>
  return %r : tensor<3xi8>
}
