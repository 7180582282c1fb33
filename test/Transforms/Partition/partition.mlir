// RUN: shard-opt %s --shard-partition | FileCheck %s --implicit-check-not=shard.all_ --implicit-check-not=shard.redistribute

shard.mesh @m [x = 3]
#rows = #shard.sharding<@m, [shard(0)]>
#columns = #shard.sharding<@m, [shard(1)]>
#pending = #shard.sharding<@m, [partial(sum)]>

// Rows stay where they are. An extent is open only where ranks differ.
// CHECK-LABEL: func @routed(
// CHECK-SAME: %arg0: tensor<?x6xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 10, 6>}
// CHECK-SAME: -> (tensor<2x2x6xf32> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 2, 6, 6>})
// CHECK-SAME: attributes {shard.per_rank = @m}
// CHECK-NEXT: shard.routed_gather %arg0[%arg1] on @m[x] dim 0 rows [4, 4, 2] requests [4, 4, 4] wrap :
func.func @routed(%t: tensor<10x6xf32> {shard.sharding = #rows}, %i: tensor<2x6xi64> {shard.sharding = #columns}) -> tensor<2x6x6xf32> {
  %r = shard.getitem %t[%i] : tensor<10x6xf32>, tensor<2x6xi64> -> tensor<2x6x6xf32>
  return %r : tensor<2x6x6xf32>
}

// CHECK-LABEL: func @replicated_table(
// CHECK-NEXT: shard.getitem %arg0[%arg1] : tensor<10xf32>, tensor<?xi64> -> tensor<?xf32>
func.func @replicated_table(%t: tensor<10xf32>, %i: tensor<5xi64> {shard.sharding = #rows}) -> tensor<5xf32> {
  %r = shard.getitem %t[%i] : tensor<10xf32>, tensor<5xi64> -> tensor<5xf32>
  return %r : tensor<5xf32>
}

// The index is assembled, never the table. The result then moves to follow the index.
// CHECK-LABEL: func @table_cut_elsewhere(
// CHECK-NEXT: %0 = shard.all_gather %arg1 on @m[x] dim 0 sizes [2, 2, 1]
// CHECK-NEXT: %1 = shard.getitem %arg0[%0] : tensor<10x2xf32>, tensor<5xi64> -> tensor<5x2xf32>
// CHECK-NEXT: shard.all_to_all %1 on @m[x] from 1 sizes [2, 2, 2] to 0 sizes [2, 2, 1]
func.func @table_cut_elsewhere(%t: tensor<10x6xf32> {shard.sharding = #columns}, %i: tensor<5xi64> {shard.sharding = #rows}) -> tensor<5x6xf32> {
  %r = shard.getitem %t[%i] : tensor<10x6xf32>, tensor<5xi64> -> tensor<5x6xf32>
  return %r : tensor<5x6xf32>
}

// A result that is wanted cut makes each rank ask for only its share.
// CHECK-LABEL: func @wanted_cut(
// CHECK-NEXT: %0 = shard.slice %arg1 on @m[x] dim 0 sizes [2, 2, 1]
// CHECK-NEXT: shard.routed_gather %arg0[%0] {{.*}} requests [2, 2, 1]
func.func @wanted_cut(%t: tensor<10xf32> {shard.sharding = #rows}, %i: tensor<5xi64>) -> (tensor<5xf32> {shard.sharding = #rows}) {
  %r = shard.getitem %t[%i] : tensor<10xf32>, tensor<5xi64> -> tensor<5xf32>
  return %r : tensor<5xf32>
}

// The zeros of a gradient are only ever made in parts.
// CHECK-LABEL: func @gradient(
// CHECK: %[[ROWS:.*]] = shard.by_rank @m[x] [4, 4, 2]
// CHECK-NEXT: tensor.empty(%[[ROWS]]) : tensor<?xf32>
// CHECK-NEXT: linalg.fill
// CHECK-NEXT: shard.routed_add {{.*}} rows [4, 4, 2] requests [2, 2, 1] :
func.func @gradient(%i: tensor<5xi64> {shard.sharding = #rows}, %g: tensor<5xf32> {shard.sharding = #rows}) -> (tensor<10xf32> {shard.sharding = #rows}) {
  %zeros = arith.constant dense<0.0> : tensor<10xf32>
  %r = shard.index_add %zeros[%i], %g dim 0 : tensor<10xf32>, tensor<5xi64>, tensor<5xf32>
  return %r : tensor<10xf32>
}

// CHECK-LABEL: func @pending(
// CHECK-NEXT: shard.reduce_scatter sum %arg0 on @m[x] dim 0 sizes [2, 2, 1]
// CHECK-NEXT: shard.all_reduce sum %arg1 on @m[x]
func.func @pending(%a: tensor<5xf32> {shard.sharding = #pending}, %b: tensor<5xf32> {shard.sharding = #pending}) -> (tensor<5xf32>, tensor<5xf32>) {
  %r = shard.redistribute %a to #rows : tensor<5xf32>
  return %r, %b : tensor<5xf32>, tensor<5xf32>
}

// CHECK-LABEL: func @default_sizes_spelled_out(
// CHECK-NEXT: return %arg0
func.func @default_sizes_spelled_out(%a: tensor<5xf32> {shard.sharding = #rows}) -> tensor<5xf32> {
  %r = shard.redistribute %a to #shard.sharding<@m, [shard(0, sizes = [2, 2, 1])]> : tensor<5xf32>
  return %r : tensor<5xf32>
}
