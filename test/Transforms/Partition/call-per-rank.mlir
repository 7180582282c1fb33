// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-spmd-pipeline=vjp | FileCheck %s --implicit-check-not=func.func

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>
#all = #shard.sharding<@m, [replicate]>

// The cotangent of a replicated result counts on one rank, and so is summed once.
// CHECK: func.func @main(
// CHECK: shard.slice %arg0
// CHECK: shard.all_reduce sum
// CHECK: shard.reshard %arg1 from {{.*}}[replicate]> to {{.*}}[partial(sum)]>
// CHECK: shard.all_reduce sum
// CHECK: shard.all_gather
func.func private @sum(%part: tensor<2xf32>) -> tensor<2xf32> attributes {shard.per_rank = @m} {
  %sum = shard.all_reduce sum %part on @m[x] : tensor<2xf32> -> tensor<2xf32>
  return %sum : tensor<2xf32>
}
func.func @main(%x: tensor<4xf32>) -> tensor<2xf32> {
  %r = shard.call_per_rank @sum(%x) ins [#rows] outs [#all] : (tensor<4xf32>) -> tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>
func.func private @same(%part: tensor<2xf32>) -> tensor<2xf32> attributes {shard.per_rank = @m} {
  return %part : tensor<2xf32>
}
func.func @main(%x: tensor<5xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{has parts of 'tensor<?xf32>' as operand 0, but @same has 'tensor<2xf32>'}}
  %r = shard.call_per_rank @same(%x) ins [#rows] outs [#rows] : (tensor<5xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{calls @main, but needs a function with a body and shard.per_rank}}
  %r = shard.call_per_rank @main(%x) ins [#rows] outs [#rows] : (tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

shard.mesh @m [x = 2]
func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 1 operand, but states 0 shardings for them}}
  shard.call_per_rank @main(%x) ins [] outs [] : (tensor<4xf32>) -> ()
  return
}
