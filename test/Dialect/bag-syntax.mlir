// RUN: shard-opt %s | shard-opt | FileCheck %s
// RUN: shard-opt %s --emit-bytecode | shard-opt | FileCheck %s

shard.mesh @m [x = 2]
!t = tensor<9x4xf32>
!i = tensor<5x3xi32>
!r = tensor<5x4xf32>

// CHECK-LABEL: func @whole(
// CHECK-NEXT: shard.embedding_bag max %arg0[%arg1] : tensor<9x4xf32>, tensor<5x3xi32> -> tensor<5x4xf32>
// CHECK-NEXT: shard.embedding_bag mean %arg0[%arg1] lengths %arg2 ignore -1 :
// CHECK-NEXT: shard.embedding_bag sum %arg0[%arg3] offsets %arg4 weights %arg5 :
// CHECK-NEXT: shard.embedding_bag_add sum %arg0[%arg3], %2 offsets %arg4 weights %arg5 ignore 0 :
func.func @whole(%t: !t, %i: !i, %n: tensor<5xi64>, %j: tensor<?xi64>, %o: tensor<6xi32>, %w: tensor<?xf32>) {
  %0 = shard.embedding_bag max %t[%i] : !t, !i -> !r
  %1 = shard.embedding_bag mean %t[%i] lengths %n ignore -1 : !t, !i, tensor<5xi64> -> !r
  %2 = shard.embedding_bag sum %t[%j] offsets %o weights %w : !t, tensor<?xi64>, tensor<6xi32>, tensor<?xf32> -> !r
  %3 = shard.embedding_bag_add sum %t[%j], %2 offsets %o weights %w ignore 0
      : !t, tensor<?xi64>, !r, tensor<6xi32>, tensor<?xf32> -> !t
  return
}

// CHECK-LABEL: func @lowered(
// CHECK-NEXT: shard.routed_bag sum %arg0[%arg1] on @m[x] rows [9, 9] bags [5, 5] :
// CHECK-NEXT: shard.routed_bag_add mean %arg0[%arg1], %0 on @m[x] rows [9, 9] ignore 3 :
// CHECK-NEXT: shard.check_bags %arg1 extent 18 :
// CHECK-NEXT: shard.bag_entries %arg1 extent 18 ignore 3 : tensor<5x3xi32> -> tensor<5x3xi32>, tensor<5xi64>
// CHECK-NEXT: shard.pool sum %arg0[%arg1] on @m[x] rows [9, 9] widen subtotals : {{.*}} -> tensor<5x4xf64>
// CHECK-NEXT: shard.unpool sum %arg0[%arg1], %0 rows [9] widen :
// CHECK-NEXT: shard.peer_pool max %arg0[%arg1] on @m[x] rows [9, 9] staged :
func.func @lowered(%t: !t, %i: !i) attributes {shard.per_rank = @m} {
  %0 = shard.routed_bag sum %t[%i] on @m[x] rows [9, 9] bags [5, 5] : !t, !i -> !r
  %1 = shard.routed_bag_add mean %t[%i], %0 on @m[x] rows [9, 9] ignore 3 : !t, !i, !r -> !t
  shard.check_bags %i extent 18 : !i
  %positions, %counts = shard.bag_entries %i extent 18 ignore 3 : !i -> !i, tensor<5xi64>
  %2 = shard.pool sum %t[%i] on @m[x] rows [9, 9] widen subtotals : !t, !i -> tensor<5x4xf64>
  %3 = shard.unpool sum %t[%i], %0 rows [9] widen : !t, !i, !r -> !t
  %4 = shard.peer_pool max %t[%i] on @m[x] rows [9, 9] staged : !t, !i -> !r
  return
}

// CHECK-LABEL: func @probes(
// CHECK-NEXT: shard.bag_probe sum %arg0[%arg1], %arg2 : {{.*}} -> tensor<5x3xf64>
// CHECK-NEXT: shard.bag_probe max %arg0[%arg1], %arg2 ignore 0 : {{.*}} -> tensor<5x4xi64>
// CHECK-NEXT: shard.embedding_bag sum %arg0[%arg1] offsets %arg3 : {{.*}} -> tensor<10x4xf32>
func.func @probes(%t: !t, %i: !i, %g: !r, %o: tensor<5x3xi64>) {
  %0 = shard.bag_probe sum %t[%i], %g : !t, !i, !r -> tensor<5x3xf64>
  %1 = shard.bag_probe max %t[%i], %g ignore 0 : !t, !i, !r -> tensor<5x4xi64>
  %2 = shard.embedding_bag sum %t[%i] offsets %o : !t, !i, tensor<5x3xi64> -> tensor<10x4xf32>
  return
}
