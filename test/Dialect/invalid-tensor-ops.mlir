// Ops on whole tensors.
// RUN: shard-opt %s --split-input-file --verify-diagnostics

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{names dimension 2, but 'tensor<9x4xf32>' has 2 dimensions}}
  %r = shard.getitem %t[%i] dim 2 : tensor<9x4xf32>, tensor<5xi64> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{names dimension -1}}
  %r = shard.index_select %t[%i] dim -1 : tensor<9x4xf32>, tensor<5xi64> -> tensor<9x5xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>) {
  // expected-error @+1 {{has an index of 2 dimensions, but needs exactly 1; shard.getitem takes any number}}
  %r = shard.index_select %t[%i] dim 0 : tensor<9x4xf32>, tensor<5x3xi64> -> tensor<5x3x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>) {
  // expected-error @+1 {{must be a tensor of i32 or i64, but got 'tensor<9x4xf32>'}}
  %r = shard.getitem %t[%t] : tensor<9x4xf32>, tensor<9x4xf32> -> tensor<9x4x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9xi4>, %i: tensor<5xi64>) {
  // expected-error @+1 {{must be a tensor of i1, i8 to i64, ui8 to ui64, f8E4M3FN, f8E5M2, f16, bf16, f32, f64, or complex f32 or f64, but got 'tensor<9xi4>'}}
  %r = shard.getitem %t[%i] : tensor<9xi4>, tensor<5xi64> -> tensor<5xi4>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{result 0 has type 'tensor<5x4xf16>', but must have 'tensor<5x4xf32>'}}
  %r = shard.getitem %t[%i] : tensor<9x4xf32>, tensor<5xi64> -> tensor<5x4xf16>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5xi64>) {
  // expected-error @+1 {{the tensor to add has type 'tensor<9x4xf32>', but must have 'tensor<5x4xf32>'}}
  %r = shard.index_add %t[%i], %t dim 0 : tensor<9x4xf32>, tensor<5xi64>, tensor<9x4xf32>
  return
}

// -----

func.func @f(%i: tensor<5xi64>) {
  // expected-error @+1 {{has result type 'tensor<?xi64>', but must have the table's, 'tensor<5xi64>'}}
  %r = "shard.index_add"(%i, %i, %i) {dim = 0} : (tensor<5xi64>, tensor<5xi64>, tensor<5xi64>) -> tensor<?xi64>
  return
}

// -----

func.func @f(%t: tensor<2x4294967296xi32>) {
  // expected-error @+1 {{has more than the limit of 4503599627370496 elements}}
  %r = shard.getitem %t[%t] : tensor<2x4294967296xi32>, tensor<2x4294967296xi32> -> tensor<?x?x?xi32>
  return
}

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 3]
func.func @f(%t: tensor<9x4xf32>) {
  // expected-error @+1 {{shard sizes [3, 3, 4] add up to 10, but dimension 0 has extent 9}}
  %r = shard.redistribute %t to #shard.sharding<@m, [shard(0, sizes = [3, 3, 4])]> : tensor<9x4xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%t: tensor<9x4xf32>) {
  // expected-error @+1 {{has the target shard(0, sizes = ?), but needs sizes that are given or left out}}
  %r = shard.redistribute %t to #shard.sharding<@m, [shard(0, sizes = ?)]> : tensor<9x4xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%t: tensor<9x4xf32>) {
  // expected-error @+1 {{the target is @m, but must be a #shard.sharding}}
  %r = shard.redistribute %t to @m : tensor<9x4xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%t: tensor<9x4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{works on whole tensors, but its function is per-rank}}
  %r = shard.redistribute %t to #shard.sharding<@m, [replicate]> : tensor<9x4xf32>
  return
}
