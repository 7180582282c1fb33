// RUN: shard-opt %s --canonicalize | FileCheck %s

shard.mesh @m [x = 2]
shard.mesh @one [x = 1]

// CHECK-LABEL: func @constant_gather(
// CHECK-NEXT: arith.constant dense<{{\[}}[3, 1], [6, 4]]>
// CHECK-NEXT: return
func.func @constant_gather() -> tensor<2x2xi8> {
  %t = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>
  %i = arith.constant dense<[-1, 0]> : tensor<2xi32>
  %r = shard.getitem %t[%i] dim 1 : tensor<2x3xi8>, tensor<2xi32> -> tensor<2x2xi8>
  return %r : tensor<2x2xi8>
}

// CHECK-LABEL: func @bad_position_is_left_to_fail(
// CHECK: shard.index_select
func.func @bad_position_is_left_to_fail() -> tensor<1xi8> {
  %t = arith.constant dense<[1, 2]> : tensor<2xi8>
  %i = arith.constant dense<-1> : tensor<1xi32>
  %r = shard.index_select %t[%i] dim 0 : tensor<2xi8>, tensor<1xi32> -> tensor<1xi8>
  return %r : tensor<1xi8>
}

// CHECK-LABEL: func @nothing_to_add(
// CHECK-NEXT: return %arg0
func.func @nothing_to_add(%t: tensor<4xf32>, %none: tensor<0xi64>, %a: tensor<0xf32>) -> tensor<4xf32> {
  %padding = arith.constant dense<-100> : tensor<4xi32>
  %0 = shard.index_add %t[%none], %a dim 0 : tensor<4xf32>, tensor<0xi64>, tensor<0xf32>
  %1 = shard.index_add %0[%padding], %t dim 0 ignore -100 : tensor<4xf32>, tensor<4xi32>, tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: func @last_redistribution_counts(
// CHECK-NEXT: shard.redistribute %arg0 to #shard.sharding<@m, [shard(0)]>
// CHECK-NEXT: return
func.func @last_redistribution_counts(%t: tensor<4xf32>) -> tensor<4xf32> {
  %0 = shard.redistribute %t to #shard.sharding<@m, [replicate]> : tensor<4xf32>
  %1 = shard.redistribute %0 to #shard.sharding<@m, [shard(0)]> : tensor<4xf32>
  %2 = shard.redistribute %1 to #shard.sharding<@m, [shard(0)]> : tensor<4xf32>
  return %2 : tensor<4xf32>
}

// CHECK-LABEL: func @alone(
// CHECK-NEXT: return %arg0
func.func @alone(%t: tensor<4xf32>) -> tensor<4xf32> attributes {shard.per_rank = @one} {
  %0 = shard.all_reduce sum %t on @one[x] : tensor<4xf32> -> tensor<4xf32>
  %1 = shard.all_gather %0 on @one[x] dim 0 : tensor<4xf32> -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: func @equal_entries(
// CHECK-NEXT: arith.constant 3 : index
// CHECK-NEXT: shard.by_rank @m[x] [3, 2]
func.func @equal_entries() -> (index, index) attributes {shard.per_rank = @m} {
  %0 = shard.by_rank @m[x] [3, 3]
  %1 = shard.by_rank @m[x] [3, 2]
  return %0, %1 : index, index
}

// CHECK-LABEL: func @only_a_numbered_collective_outlives_its_users(
// CHECK-NEXT: shard.all_reduce max
// CHECK-NEXT: return
func.func @only_a_numbered_collective_outlives_its_users(%t: tensor<4xf32>) attributes {shard.per_rank = @m} {
  %0 = shard.all_reduce sum %t on @m[x] : tensor<4xf32> -> tensor<4xf32>
  %1 = shard.all_reduce max %t on @m[x] {sequence = 0} : tensor<4xf32> -> tensor<4xf32>
  return
}
