// Collectives, and the ops that index ops are lowered to.
// RUN: shard-opt %s --split-input-file --verify-diagnostics

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{so its function needs `attributes {shard.per_rank = @m}`}}
  %r = shard.all_reduce sum %a on @m[x] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

// expected-note @+1 {{the mesh is declared here}}
shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{names axis "y", but the axes of @m are ["x"]}}
  %r = shard.all_reduce sum %a on @m[y] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{names dimension 1}}
  %r = shard.all_gather %a on @m[x] dim 1 : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{sizes [4, 4] are for 2 ranks, but the axis has 3}}
  %r = shard.all_gather %a on @m[x] dim 0 sizes [4, 4] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{sizes [5, 0, -1] hold -1}}
  %r = shard.slice %a on @m[x] dim 0 sizes [5, 0, -1] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{the input's extent along dimension 0 is 4, but must be 2}}
  %r = shard.all_gather %a on @m[x] dim 0 sizes [2, 2, 2] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{sizes [4, 4, 3] add up to 11, but dimension 0 has extent 12}}
  %r = shard.all_to_all %a on @m[x] from 0 to 0 sizes [4, 4, 3] : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{result 0 has type 'tensor<4xf32>', but must have 'tensor<12xf32>'}}
  %r = shard.all_gather %a on @m[x] dim 0 : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{has root 3, but the axis has coordinates from 0 to 2}}
  %r = shard.gather %a on @m[x] root 3 dim 0 : tensor<4xf32> -> tensor<?xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f() attributes {shard.per_rank = @m} {
  // expected-error @+1 {{the number of entries is 2, but must be 3}}
  %r = shard.by_rank @m[x] [1, 2]
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>, %i: tensor<5xi64>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{the number of local rows is 4, but must be 3}}
  %r = shard.routed_gather %a[%i] on @m[x] dim 0 rows [3, 3, 3] : tensor<4xf32>, tensor<5xi64> -> tensor<?xf32>
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32>, %i: tensor<5xi64>) attributes {shard.per_rank = @m} {
  // expected-error @+1 {{the number of positions is 5, but must be 2}}
  %r = shard.routed_gather %a[%i] on @m[x] dim 0 rows [4, 4, 4] requests [2, 2, 2] : tensor<4xf32>, tensor<5xi64> -> tensor<?xf32>
  return
}

// -----

func.func @f(%i: tensor<5xi64>) {
  // expected-error @+1 {{has 2147483648 rows on one owner, but slots of i32 count up to 2147483647}}
  %r:3 = shard.route %i rows [2147483648] : tensor<5xi64> -> tensor<1x5xi32>, tensor<5xi32>, tensor<4xi64>
  return
}

// -----

func.func @f(%i: tensor<5xi64>) {
  // expected-error @+1 {{rows [4, 4] are for 2 ranks, but the axis has 1}}
  %r:2 = shard.locate %i rows [4, 4] : tensor<5xi64> -> tensor<5xi32>, tensor<4xi64>
  return
}

// -----

func.func @f(%i: tensor<5xi64>) {
  // expected-error @+1 {{the operand has type 'tensor<5xi64>', but must have 'tensor<4xi64>'}}
  shard.check %i extent 9 : tensor<5xi64>
  return
}

// -----

func.func @f(%t: tensor<9x4xf32>, %o: tensor<5xi32>) {
  // expected-error @+1 {{the number of each owner's answers is 4, but must be 5}}
  %r = shard.pick %t[%o] dim 0 : tensor<9x4xf32>, tensor<5xi32> -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>, %o: tensor<5xi32>) {
  // expected-error @+1 {{names dimension 1, but 'tensor<4xf32>' has no 1 dimension from there on}}
  %r = shard.spread %a[%o] dim 1 blocks 2 : tensor<4xf32>, tensor<5xi32> -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>, %o: tensor<5xi32>) {
  // expected-error @+1 {{has 0 blocks, but needs from 1 to 1048576}}
  %r = shard.spread %a[%o] dim 0 blocks 0 : tensor<4xf32>, tensor<5xi32> -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>, %o: tensor<5xi32>) {
  // expected-error @+1 {{the tensor of rows has type 'tensor<4xf32>', but must have 'tensor<5xf32>'}}
  %r = shard.spread %a[%o] dim 0 blocks 2 : tensor<4xf32>, tensor<5xi32> -> tensor<2x5xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>, %o: tensor<2x4xi32>) {
  // expected-error @+1 {{has an order of unknown origin}}
  %r = shard.accumulate %a[%o], %a dim 0 : tensor<4xf32>, tensor<2x4xi32>, tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>, %s: tensor<4xi32>) {
  %o = shard.sort %s rows [9] : tensor<4xi32> -> tensor<2x4xi32>
  // expected-error @+1 {{the number of rows is 4, but must be 9}}
  %r = shard.accumulate %a[%o], %a dim 0 : tensor<4xf32>, tensor<2x4xi32>, tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>, %s: tensor<5xi32>) {
  %o = shard.sort %s rows [4] : tensor<5xi32> -> tensor<2x5xi32>
  // expected-error @+1 {{the order has type 'tensor<2x5xi32>', but must have 'tensor<2x4xi32>'}}
  %r = shard.accumulate %a[%o], %a dim 0 : tensor<4xf32>, tensor<2x5xi32>, tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{calls refill, but the runtime has no such function}}
  shard.call refill(%a) : (tensor<4xf32>) -> ()
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{has the parameter rows, but fill takes <count, elementBytes, bits>}}
  shard.call fill(%a) <rows = 4> : (tensor<4xf32>) -> ()
  return
}

// -----

func.func @f(%a: memref<4xf32>) {
  // expected-error @+1 {{has 1 word of parameters, but check_bags takes 11}}
  "shard.call"(%a) <{id = 1 : i32, words = array<i64: 4>}> : (memref<4xf32>) -> ()
  return
}

// -----

func.func @f(%a: memref<4xf32>) {
  // expected-error @+1 {{has 1 operand, but copy takes (from, to)}}
  shard.call copy(%a) : (memref<4xf32>) -> ()
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{but must have those of the tensors that it writes}}
  shard.call fill(%a) : (tensor<4xf32>) -> ()
  return
}
