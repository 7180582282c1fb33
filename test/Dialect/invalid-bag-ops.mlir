// RUN: shard-opt %s --split-input-file --verify-diagnostics

func.func @f(%t: tensor<9x4xi32>, %i: tensor<5x3xi64>) {
  // expected-error @+1 {{must be a tensor of f16, bf16, f32 or f64, but got 'tensor<9x4xi32>'}}
  %r = shard.embedding_bag sum %t[%i] : tensor<9x4xi32>, tensor<5x3xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9xf32>, %i: tensor<5x3xi64>) {
  // expected-error @+1 {{has a table of 1 dimension, but needs 2}}
  %r = shard.embedding_bag sum %t[%i] : tensor<9xf32>, tensor<5x3xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<7xi64>) {
  // expected-error @+1 {{has an index of 1 dimension, but needs 2 without offsets}}
  %r = shard.embedding_bag sum %t[%i] : tensor<9x4xf32>, tensor<7xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %o: tensor<6xi64>) {
  // expected-error @+1 {{has an index of 2 dimensions, but needs 1 with one list of offsets}}
  %r = shard.embedding_bag sum %t[%i] offsets %o : tensor<9x4xf32>, tensor<5x3xi64>, tensor<6xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %n: tensor<5xi64>, %o: tensor<6xi64>) {
  // expected-error @+1 {{has both lengths and offsets}}
  %r = shard.embedding_bag sum %t[%i] lengths %n offsets %o : tensor<9x4xf32>, tensor<5x3xi64>, tensor<5xi64>, tensor<6xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %n: tensor<i64>) {
  // expected-error @+1 {{has lengths of 0 dimensions, but needs 1}}
  %r = shard.embedding_bag sum %t[%i] lengths %n : tensor<9x4xf32>, tensor<5x3xi64>, tensor<i64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %n: tensor<6xi64>) {
  // expected-error @+1 {{the number of lengths is 6, but must be 5}}
  %r = shard.embedding_bag sum %t[%i] lengths %n : tensor<9x4xf32>, tensor<5x3xi64>, tensor<6xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<7xi64>, %o: tensor<0xi64>) {
  // expected-error @+1 {{has 0 offsets, but needs one more than there are bags}}
  %r = shard.embedding_bag sum %t[%i] offsets %o : tensor<9x4xf32>, tensor<7xi64>, tensor<0xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<7xi64>, %o: tensor<5xi64>) {
  // expected-error @+1 {{result 0 has type 'tensor<5x4xf32>', but must have 'tensor<4x4xf32>'}}
  %r = shard.embedding_bag sum %t[%i] offsets %o : tensor<9x4xf32>, tensor<7xi64>, tensor<5xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %w: tensor<5x3xf32>) {
  // expected-error @+1 {{has weights with mean, but they go only with sum}}
  %r = shard.embedding_bag mean %t[%i] weights %w : tensor<9x4xf32>, tensor<5x3xi64>, tensor<5x3xf32> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %w: tensor<5x3xf64>) {
  // expected-error @+1 {{the tensor of weights has type 'tensor<5x3xf64>', but must have 'tensor<5x3xf32>'}}
  %r = shard.embedding_bag sum %t[%i] weights %w : tensor<9x4xf32>, tensor<5x3xi64>, tensor<5x3xf64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %g: tensor<5x4xf32>) {
  // expected-error @+1 {{is the adjoint of max, but can only be that of sum or mean}}
  %r = shard.embedding_bag_add max %t[%i], %g : tensor<9x4xf32>, tensor<5x3xi64>, tensor<5x4xf32> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %g: tensor<9x4xf32>) {
  // expected-error @+1 {{the tensor to add has type 'tensor<9x4xf32>', but must have 'tensor<5x4xf32>'}}
  %r = shard.embedding_bag_add sum %t[%i], %g : tensor<9x4xf32>, tensor<5x3xi64>, tensor<9x4xf32> -> tensor<9x4xf32>
  return
}

// -----

shard.mesh @m [x = 2]
func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{the number of bags is 5, but must be 4}}
  %r = shard.routed_bag sum %t[%i] on @m[x] rows [9, 9] bags [4, 4] : tensor<9x4xf32>, tensor<5x3xi64> -> tensor<5x4xf32>
  return
}

// -----

shard.mesh @m [x = 2]
func.func @f(%t: tensor<9x4xf32>, %i: tensor<7xi64>, %g: tensor<5x4xf32>, %o: tensor<6xi64>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{has both `bags` and offsets}}
  %r = shard.routed_bag_add sum %t[%i], %g offsets %o on @m[x] rows [9, 9] bags [5, 0] : tensor<9x4xf32>, tensor<7xi64>, tensor<5x4xf32>, tensor<6xi64> -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>) {
  // expected-error @+1 {{the number of local rows is 9, but must be 10}}
  %r = shard.pool sum %t[%i] rows [10] : tensor<9x4xf32>, tensor<5x3xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<5x2x4xf32>, %i: tensor<5x3xi64>) {
  // expected-error @+1 {{the tensor of gathered rows has type 'tensor<5x2x4xf32>', but must have 'tensor<5x3x4xf32>'}}
  %r = shard.pool sum %t[%i] rows [9] gathered : tensor<5x2x4xf32>, tensor<5x3xi64> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %g: tensor<5x4xf32>) {
  // expected-error @+1 {{probes a mean, but needs sum or max}}
  %r = shard.bag_probe mean %t[%i], %g : tensor<9x4xf32>, tensor<5x3xi64>, tensor<5x4xf32> -> tensor<5x3xf64>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %i: tensor<5x3xi64>, %o: tensor<4x3xi64>) {
  // expected-error @+1 {{the number of rows of offsets}}
  %r = shard.embedding_bag sum %t[%i] offsets %o : tensor<9x4xf32>, tensor<5x3xi64>, tensor<4x3xi64> -> tensor<10x4xf32>
  return
}
