// RUN: shard-opt %s --shard-spmd-pipeline="ranks=2 strategy=direct" --shard-specialize \
// RUN:   --shard-lower-to-calls --shard-fuse --shard-reuse-tensors --shard-bufferize \
// RUN:   --shard-tile-gathers | FileCheck %s --implicit-check-not='call peer_'

shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>
!t = tensor<20000x64xf32>
!i = tensor<20000xi64>

// A rank's 10,000 rows come in tiles of 512, and a last one of 272.
// CHECK-LABEL: func @tiled(
// CHECK-NOT: memref.alloc() {{.*}} memref<10000x64xf32>
// CHECK: call peer_open
// CHECK: scf.for
// CHECK: call peer_read{{.*}} memref<512x64xf32>
// CHECK: linalg.generic
// CHECK: call peer_read{{.*}} memref<272x64xf32>
// CHECK: linalg.generic
// CHECK: call peer_close
func.func @tiled(%t: !t {shard.sharding = #rows}, %i: !i {shard.sharding = #rows},
                 %start: tensor<20000xf32> {shard.sharding = #rows}) -> tensor<20000xf32> {
  %rows = shard.getitem %t[%i] : !t, !i -> !t
  %r = linalg.reduce { arith.addf } ins(%rows : !t) outs(%start : tensor<20000xf32>)
      dimensions = [1]
  return %r : tensor<20000xf32>
}

// CHECK-LABEL: func @peers_still_read_the_table(
// CHECK: call peer_take
func.func @peers_still_read_the_table(%t: !t {shard.sharding = #rows, shard.donate},
                                      %i: !i {shard.sharding = #rows}) -> !t {
  %rows = shard.getitem %t[%i] : !t, !i -> !t
  %r = arith.addf %t, %rows : !t
  return %r : !t
}

// CHECK-LABEL: func @rows_are_a_result(
// CHECK: call peer_take
func.func @rows_are_a_result(%t: !t {shard.sharding = #rows}, %i: !i {shard.sharding = #rows})
    -> (!t, !t) {
  %rows = shard.getitem %t[%i] : !t, !i -> !t
  %r = arith.addf %rows, %rows : !t
  return %r, %rows : !t, !t
}

// CHECK-LABEL: func @narrow(
// CHECK: call peer_open
// CHECK: call peer_first
// CHECK: arith.maxui
// CHECK: scf.if
// CHECK: memref.subview %arg0{{.*}} [1, 4] [1, 1]
// CHECK: } {row_loop}
// CHECK-NEXT: } else {
// CHECK: call peer_read
// CHECK: call peer_close
func.func @narrow(%t: tensor<100x4xf32> {shard.sharding = #rows}, %i: tensor<131072xi64> {shard.sharding = #rows})
    -> tensor<131072x4xf64> {
  %rows = shard.getitem %t[%i] : tensor<100x4xf32>, tensor<131072xi64> -> tensor<131072x4xf32>
  %r = arith.extf %rows : tensor<131072x4xf32> to tensor<131072x4xf64>
  return %r : tensor<131072x4xf64>
}
