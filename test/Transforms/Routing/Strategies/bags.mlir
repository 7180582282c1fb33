// Who pools, and what travels.
// RUN: shard-opt %s --shard-spmd-pipeline | FileCheck %s --implicit-check-not='= shard.'
// RUN: shard-opt %s --shard-spmd-pipeline="strategy=bucketed" | FileCheck %s --check-prefix=ROWS

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>
#columns = #shard.sharding<@m, [shard(1)]>
!t = tensor<1000x16xf32>
!r = tensor<6x16xf32>

// Long bags: the ids go to the owners, and subtotals come back in the accumulator's type.
// CHECK-LABEL: func @owners_pool(
// CHECK: shard.check_bags %arg1 lengths %arg2 extent 1000
// CHECK: = shard.bag_entries %arg1 lengths %arg2 extent 1000
// CHECK: = shard.all_gather %positions {{.*}} -> tensor<6x40xi32>
// CHECK: = shard.pool sum %arg0[{{.*}}] on @m[x] rows [500, 500] widen subtotals ignore -1 {{.*}} -> tensor<6x16xf64>
// CHECK: = shard.reduce_scatter sum {{.*}} -> tensor<3x16xf64>
// CHECK: arith.divf
// CHECK: arith.truncf
// The adjoint shares the ids that were sent.
// CHECK: = shard.all_gather {{.*}} -> tensor<6x16xf32>
// CHECK: = shard.unpool mean %arg0[{{.*}}], {{.*}} on @m[x] rows [500, 500] widen ignore -1

// A strategy that is asked for moves single rows, and both ops share its route.
// ROWS-LABEL: func @owners_pool(
// ROWS: shard.bucket %positions
// ROWS: shard.fetch
// ROWS: shard.pool mean {{.*}} gathered ignore -1 : tensor<3x40x16xf32>
// ROWS-NOT: shard.bucket
// ROWS: shard.push
// ROWS-LABEL: func @in_place(
func.func @owners_pool(%t: !t {shard.sharding = #rows}, %i: tensor<6x40xi64> {shard.sharding = #rows},
                       %n: tensor<6xi64> {shard.sharding = #rows}) -> !t {
  %r = shard.embedding_bag mean %t[%i] lengths %n : !t, tensor<6x40xi64>, tensor<6xi64> -> !r
  %s = shard.embedding_bag_add mean %t[%i], %r lengths %n : !t, tensor<6x40xi64>, !r, tensor<6xi64> -> !t
  return %s : !t
}

// Short bags are pooled out of the owners' memory.
// CHECK-LABEL: func @in_place(
// CHECK: = shard.peer_pool sum %arg0[%arg1] on @m[x] rows [500, 500] widen :
func.func @in_place(%t: !t {shard.sharding = #rows}, %i: tensor<6x2xi64> {shard.sharding = #rows}) -> !r {
  %r = shard.embedding_bag sum %t[%i] : !t, tensor<6x2xi64> -> !r
  return %r : !r
}

// Owners that all hold the index send none, and a maximum needs no wider type.
// CHECK-LABEL: func @shared_index(
// CHECK: = shard.pool max %arg0[%arg1] offsets %arg2 on @m[x] rows [500, 500] : {{.*}} -> tensor<6x16xf32>
// CHECK: = shard.reduce_scatter max {{.*}} -> tensor<3x16xf32>
func.func @shared_index(%t: !t {shard.sharding = #rows}, %i: tensor<50xi64>, %o: tensor<7xi64>)
    -> (!r {shard.sharding = #rows}) {
  %r = shard.embedding_bag max %t[%i] offsets %o : !t, tensor<50xi64>, tensor<7xi64> -> !r
  return %r : !r
}

// With a whole table, each rank pools only the bags that it gets.
// CHECK-LABEL: func @own_bags(
// CHECK: = shard.by_rank @m[x] [0, 3]
// CHECK: = shard.pool sum {{.*}} rows [1000] widen : tensor<1000x16xf32>, tensor<50xi64>, tensor<4xi64> -> tensor<3x16xf32>
func.func @own_bags(%t: !t, %i: tensor<50xi64>, %o: tensor<7xi64>) -> (!r {shard.sharding = #rows}) {
  %r = shard.embedding_bag sum %t[%i] offsets %o : !t, tensor<50xi64>, tensor<7xi64> -> !r
  return %r : !r
}

// Columns are pooled where they lie.
// CHECK-LABEL: func @columns(
// CHECK: = shard.pool sum %arg0[%arg1] rows [1000] widen : {{.*}} -> tensor<6x8xf32>
func.func @columns(%t: !t {shard.sharding = #columns}, %i: tensor<6x2xi64>) -> (!r {shard.sharding = #columns}) {
  %r = shard.embedding_bag sum %t[%i] : !t, tensor<6x2xi64> -> !r
  return %r : !r
}
