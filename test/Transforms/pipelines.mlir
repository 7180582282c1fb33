// RUN: shard-opt %s --shard-spmd-pipeline="ranks=4 strategy=padded shapes=12x5" -o %t
// RUN: FileCheck %s < %t --check-prefix=SPMD --implicit-check-not=func.call
// RUN: shard-opt %t --shard-cpu-pipeline=rank=3 | FileCheck %s --check-prefixes=LLVM,CPU --implicit-check-not=malloc --implicit-check-not=shard.
// RUN: shard-opt %t --shard-cuda-pipeline=rank=3 | FileCheck %s --check-prefixes=CUDA,LLVM --implicit-check-not=malloc --implicit-check-not=shard.

shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>

// Twelve rows on four ranks: each holds three, and the table is never assembled.
// SPMD-LABEL: func @main(%arg0: tensor<3x5xf32>
// SPMD-NOT: shard.all_gather
// SPMD-COUNT-2: shard.all_to_all
// SPMD-NOT: shard.all_

// A constant index is routed when the program is prepared. On a GPU, it is uploaded first.
// LLVM-LABEL: llvm.func @shardroute_entry_main_prepare(
// CUDA: llvm.call @shardroute_rt_upload(
// CPU-NOT: shardroute_rt_upload
// LLVM: llvm.call @shardroute_rt_route(%arg0,
// LLVM: llvm.call @shardroute_rt_check(%arg0,
// LLVM: llvm.call @shardroute_rt_move(%arg0,

// LLVM-LABEL: llvm.func @shardroute_entry_main(%arg0: !llvm.ptr, %arg1: !llvm.ptr)
// LLVM: llvm.call @shardroute_rt_serve(%arg0,
// LLVM: llvm.call @shardroute_rt_take(%arg0,
func.func @main(%t: tensor<?x5xf32> {shard.sharding = #rows}) -> (tensor<4x5xf32> {shard.sharding = #rows}) {
  %i = call @positions() : () -> tensor<4xi32>
  %r = shard.getitem %t[%i] : tensor<?x5xf32>, tensor<4xi32> -> tensor<4x5xf32>
  return %r : tensor<4x5xf32>
}

func.func private @positions() -> tensor<4xi32> {
  %i = arith.constant dense<[11, 0, 4, 4]> : tensor<4xi32>
  return %i : tensor<4xi32>
}
