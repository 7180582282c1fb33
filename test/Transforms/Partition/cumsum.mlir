// The ranks sum their own rows, and nothing travels.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-partition \
// RUN:   | FileCheck %s --implicit-check-not=all_gather

shard.mesh @m [x = 2]

// CHECK: shard.cumsum %arg0 dim 1 reverse : tensor<2x9xf32> -> tensor<2x9xf32>
func.func @f(%x: tensor<4x9xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>}) -> tensor<4x9xf32> {
  %sums = shard.cumsum %x dim 1 reverse : tensor<4x9xf32> -> tensor<4x9xf32>
  return %sums : tensor<4x9xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{dimension 1}}
  %sums = shard.cumsum %x dim 1 : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{'tensor<4xf32>'}}
  %sums = shard.cumsum %x dim 0 : tensor<4xf32> -> tensor<5xf32>
  return
}
