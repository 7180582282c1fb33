// Everything that is printed parses again, from text, from the generic form and from bytecode.
// RUN: shard-opt %s | shard-opt | FileCheck %s
// RUN: shard-opt %s --mlir-print-op-generic | shard-opt | FileCheck %s
// RUN: shard-opt %s --emit-bytecode | shard-opt | FileCheck %s

// CHECK: shard.mesh @m [x = 2]
// CHECK: shard.mesh @grid [x = ?, "the y" = 3]
shard.mesh @m [x = 2]
shard.mesh @grid [x = ?, "the y" = 3]

// CHECK-LABEL: func private @placements(
// CHECK-SAME: {shard.donate, shard.sharding = #shard.sharding<@grid, [replicate, shard(1, sizes = [3, 0, 1])]>}
// CHECK-SAME: {shard.invariant, shard.sharding = #shard.sharding<@grid, [shard(0), shard(0, sizes = ?)], order = [1, 0]>}
// CHECK-SAME: {shard.sharding = #shard.sharding<@grid, [partial(min), partial(min)]>}
func.func private @placements(
    tensor<9x4xf32> {shard.donate, shard.sharding = #shard.sharding<@grid, [replicate, shard(1, sizes = [3, 0, 1])]>},
    tensor<?xi64> {shard.invariant, shard.sharding = #shard.sharding<@grid, [shard(0), shard(0, sizes = ?)], order = [1, 0]>})
    -> (tensor<f32> {shard.sharding = #shard.sharding<@grid, [partial(min), partial(min)]>})

#rows = #shard.sharding<@m, [shard(0)]>

// CHECK-LABEL: func @whole(
func.func @whole(%t: tensor<9x4xf32>, %i: tensor<5xi64>, %j: tensor<5x3xi32>) {
  // CHECK: shard.index_select %arg0[%arg1] dim 1 : tensor<9x4xf32>, tensor<5xi64> -> tensor<9x5xf32>
  %0 = shard.index_select %t[%i] dim 1 : tensor<9x4xf32>, tensor<5xi64> -> tensor<9x5xf32>
  // CHECK: shard.getitem %arg0[%arg2] : tensor<9x4xf32>, tensor<5x3xi32> -> tensor<5x3x4xf32>
  %1 = shard.getitem %t[%j] : tensor<9x4xf32>, tensor<5x3xi32> -> tensor<5x3x4xf32>
  // CHECK: shard.getitem %arg0[%arg2] dim 1 ignore -100 :
  %2 = shard.getitem %t[%j] dim 1 ignore -100 : tensor<9x4xf32>, tensor<5x3xi32> -> tensor<9x5x3xf32>
  // CHECK: shard.index_add %arg0[%arg2], %1 dim 0 wrap ignore 0 : tensor<9x4xf32>, tensor<5x3xi32>, tensor<5x3x4xf32>
  %3 = shard.index_add %t[%j], %1 dim 0 wrap ignore 0 : tensor<9x4xf32>, tensor<5x3xi32>, tensor<5x3x4xf32>
  // CHECK-COUNT-2: shard.redistribute %arg0 to #shard.sharding<@m, [shard(0)]> : tensor<9x4xf32>
  %4 = shard.redistribute %t to #shard.sharding<@m, [shard(0)]> : tensor<9x4xf32>
  %5 = shard.redistribute %t to #rows : tensor<9x4xf32>
  return
}

// CHECK-LABEL: func @collectives(
func.func @collectives(%a: tensor<?x4xf32>) attributes {shard.per_rank = @m} {
  // CHECK: shard.by_rank @m[x] [3, 2]
  %n = shard.by_rank @m[x] [3, 2]
  // CHECK: shard.all_to_all %arg0 on @m[x] from 0 sizes [3, 2] to 1 : tensor<?x4xf32> -> tensor<5x2xf32>
  %0 = shard.all_to_all %a on @m[x] from 0 sizes [3, 2] to 1 : tensor<?x4xf32> -> tensor<5x2xf32>
  // CHECK: shard.all_gather %arg0 on @m[x] dim 1 :
  %1 = shard.all_gather %a on @m[x] dim 1 : tensor<?x4xf32> -> tensor<?x8xf32>
  // CHECK: shard.all_reduce max %arg0 on @m[x] :
  %2 = shard.all_reduce max %a on @m[x] : tensor<?x4xf32> -> tensor<?x4xf32>
  // CHECK: shard.reduce_scatter sum %arg0 on @m[x] dim 1 sizes [1, 3] :
  %3 = shard.reduce_scatter sum %a on @m[x] dim 1 sizes [1, 3] : tensor<?x4xf32> -> tensor<?x?xf32>
  // CHECK: shard.broadcast %arg0 on @m[x] root 1 :
  %4 = shard.broadcast %a on @m[x] root 1 : tensor<?x4xf32> -> tensor<?x4xf32>
  // CHECK: shard.scatter %arg0 on @m[x] root 1 dim 0 sizes [3, 2] :
  %5 = shard.scatter %a on @m[x] root 1 dim 0 sizes [3, 2] : tensor<?x4xf32> -> tensor<?x4xf32>
  // CHECK: shard.gather %arg0 on @m[x] root 0 dim 0 :
  %6 = shard.gather %a on @m[x] root 0 dim 0 : tensor<?x4xf32> -> tensor<?x4xf32>
  // CHECK: shard.slice %arg0 on @m[x] dim 1 :
  %7 = shard.slice %a on @m[x] dim 1 : tensor<?x4xf32> -> tensor<?x2xf32>
  return
}

// CHECK-LABEL: func @lowered(
func.func @lowered(%t: tensor<?xf32>, %i: tensor<3xi64>, %b: memref<4xf32>) attributes {shard.per_rank = @m} {
  // CHECK: shard.routed_gather %arg0[%arg1] on @m[x] dim 0 rows [5, 4] requests [3, 3] wrap ignore -1 :
  %0 = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 4] requests [3, 3] wrap ignore -1 : tensor<?xf32>, tensor<3xi64> -> tensor<3xf32>
  // CHECK: shard.routed_add %arg0[%arg1], %0 on @m[x] dim 0 rows [5, 4] :
  %1 = shard.routed_add %t[%i], %0 on @m[x] dim 0 rows [5, 4] : tensor<?xf32>, tensor<3xi64>, tensor<3xf32> -> tensor<?xf32>
  // CHECK: shard.route %arg1 rows [5, 4] ignore -1 :
  %requests, %owners, %faults = shard.route %i rows [5, 4] ignore -1 : tensor<3xi64> -> tensor<2x3xi32>, tensor<3xi32>, tensor<4xi64>
  // CHECK: shard.locate %arg1 on @m[x] rows [5, 4] :
  %slots, %more = shard.locate %i on @m[x] rows [5, 4] : tensor<3xi64> -> tensor<3xi32>, tensor<4xi64>
  // CHECK: shard.check %faults extent 9 wrap :
  shard.check %faults extent 9 wrap : tensor<4xi64>
  // CHECK: shard.take %arg0[%requests] dim 0 wrap zero_filler :
  %2 = shard.take %t[%requests] dim 0 wrap zero_filler : tensor<?xf32>, tensor<2x3xi32> -> tensor<2x3xf32>
  // CHECK: shard.pick %2[%owners] dim 0 wrap :
  %3 = shard.pick %2[%owners] dim 0 wrap : tensor<2x3xf32>, tensor<3xi32> -> tensor<3xf32>
  // CHECK: shard.spread %3[%owners] dim 0 blocks 2 :
  %4 = shard.spread %3[%owners] dim 0 blocks 2 : tensor<3xf32>, tensor<3xi32> -> tensor<2x3xf32>
  // CHECK: shard.sort %slots on @m[x] rows [5, 4] wrap :
  %5 = shard.sort %slots on @m[x] rows [5, 4] wrap : tensor<3xi32> -> tensor<2x3xi32>
  // CHECK: shard.accumulate %arg0[%5], %3 dim 0 widen :
  %6 = shard.accumulate %t[%5], %3 dim 0 widen : tensor<?xf32>, tensor<2x3xi32>, tensor<3xf32> -> tensor<?xf32>
  // CHECK: shard.call fill(%arg2) <count = 4, elementBytes = 4> : (memref<4xf32>) -> ()
  shard.call fill(%b) <count = 4, elementBytes = 4> : (memref<4xf32>) -> ()
  return
}

// CHECK-LABEL: func private @zigzag_and_root(
// CHECK-SAME: #shard.sharding<@grid, [zigzag(1), root(2)]>
func.func private @zigzag_and_root(tensor<9x4xf32> {shard.sharding = #shard.sharding<@grid, [zigzag(1), root(2)]>})
