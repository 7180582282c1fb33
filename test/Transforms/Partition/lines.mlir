// The ops that work on each line along a dimension.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-partition \
// RUN:   | FileCheck %s --implicit-check-not=all_gather

shard.mesh @m [x = 2]

// The ranks sum their own rows, and nothing travels.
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

// -----

shard.mesh @m [x = 2]

// CHECK-LABEL: @totals
// CHECK: shard.all_gather {{.*}} : tensor<1x4xf64> -> tensor<2x4xf64>
// CHECK: shard.cumsum {{.*}} : tensor<4x50xf64>
func.func @totals(%x: tensor<4x100xf32> {shard.sharding = #shard.sharding<@m, [shard(1)]>}) -> tensor<4x100xf32> {
  %sums = shard.cumsum %x dim 1 : tensor<4x100xf32> -> tensor<4x100xf32>
  return %sums : tensor<4x100xf32>
}

// CHECK-LABEL: @candidates
// CHECK: shard.argsort %arg0 dim 1 descending first 3
// CHECK: shard.all_gather {{.*}} -> tensor<4x6xf32>
// CHECK: shard.all_gather {{.*}} -> tensor<4x6xi64>
func.func @candidates(%x: tensor<4x100xf32> {shard.sharding = #shard.sharding<@m, [shard(1)]>}) -> tensor<4x3xi64> {
  %values, %positions = shard.top_k 3 %x dim 1 : tensor<4x100xf32> -> tensor<4x3xf32>, tensor<4x3xi64>
  return %positions : tensor<4x3xi64>
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has k = 5, but dimension 0 has only 4 elements}}
  %values, %positions = shard.top_k 5 %x dim 0 : tensor<4xf32> -> tensor<5xf32>, tensor<5xi64>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{keeps the first -1 positions, but needs at least 0}}
  %positions = shard.argsort %x dim 0 first -1 : tensor<4xf32> -> tensor<0xi64>
  return
}

// -----

shard.mesh @m [x = 2]

// Keys and positions are exchanged three times, and then the positions alone.
// CHECK-LABEL: @columnsort
// CHECK-COUNT-7: shard.all_to_all
// CHECK-NOT: shard.all_to_all
func.func @columnsort(%x: tensor<101xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>}) -> tensor<101xi64> {
  %positions = shard.argsort %x dim 0 : tensor<101xf32> -> tensor<101xi64>
  return %positions : tensor<101xi64>
}
